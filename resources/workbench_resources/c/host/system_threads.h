/* The threads, locks and atomic counts of workers.c, on Windows and on POSIX systems. */
#ifndef WB_SYSTEM_THREADS_H
#define WB_SYSTEM_THREADS_H

typedef long wb_shared;

#if defined(__GNUC__)
#define WB_LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define wb_store(place, value) __atomic_store_n(place, value, __ATOMIC_RELEASE)
#define wb_change(place, from, to) __sync_bool_compare_and_swap(place, from, to)
#define wb_count_down(place) __atomic_sub_fetch(place, 1, __ATOMIC_ACQ_REL)
#else
#define WB_LOAD(place) InterlockedCompareExchange(&(place), 0, 0)
#define wb_store(place, value) InterlockedExchange(place, value)
#define wb_change(place, from, to) (InterlockedCompareExchange(place, to, from) == (from))
#define wb_count_down(place) InterlockedDecrement(place)
#endif

#ifdef _WIN32
#include <windows.h>

typedef SRWLOCK wb_lock;
typedef CONDITION_VARIABLE wb_condition;
typedef HANDLE wb_thread;
#define WB_THREAD_RESULT DWORD WINAPI
#define wb_make_lock(lock, condition) (InitializeSRWLock(lock), InitializeConditionVariable(condition))
#define wb_end_lock(lock, condition) ((void)0)
#define wb_acquire(lock) AcquireSRWLockExclusive(lock)
#define wb_release(lock) ReleaseSRWLockExclusive(lock)
#define wb_wait(condition, lock) SleepConditionVariableSRW(condition, lock, INFINITE, 0)
#define wb_wake_all(condition) WakeAllConditionVariable(condition)
#define wb_start(thread, function, argument) ((*(thread) = CreateThread(NULL, 0, function, argument, 0, NULL)) != NULL)
#define wb_join(thread) (WaitForSingleObject(thread, INFINITE), CloseHandle(thread))
#define wb_yield() SwitchToThread()
#else
#include <pthread.h>
#include <sched.h>

typedef pthread_mutex_t wb_lock;
typedef pthread_cond_t wb_condition;
typedef pthread_t wb_thread;
#define WB_THREAD_RESULT void *
#define wb_make_lock(lock, condition) (pthread_mutex_init(lock, NULL), pthread_cond_init(condition, NULL))
#define wb_end_lock(lock, condition) (pthread_cond_destroy(condition), pthread_mutex_destroy(lock))
#define wb_acquire(lock) pthread_mutex_lock(lock)
#define wb_release(lock) pthread_mutex_unlock(lock)
#define wb_wait(condition, lock) pthread_cond_wait(condition, lock)
#define wb_wake_all(condition) pthread_cond_broadcast(condition)
#define wb_start(thread, function, argument) (pthread_create(thread, NULL, function, argument) == 0)
#define wb_join(thread) pthread_join(thread, NULL)
#define wb_yield() sched_yield()
#endif

#endif
