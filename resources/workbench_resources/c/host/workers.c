#include "workers.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

/* A layer often takes less time than waking a thread does, so a worker looks this often before it sleeps. */
#define LOOKS 2000
#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)

typedef struct {
  pthread_mutex_t lock;
  pthread_cond_t posted;
  pthread_t *threads;
  int count, stops;
  void (*task)(const void *, int);
  const void *job;
  int untaken, unfinished;
} Pool;

/* Whoever comes takes the next part, so a thread that is late holds nothing up. */
static void work(Pool *pool) {
  int left = LOAD(pool->untaken);
  while (left > 0) {
    if (!__atomic_compare_exchange_n(&pool->untaken, &left, left - 1, 0, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) continue;
    pool->task(pool->job, left - 1);
    __atomic_sub_fetch(&pool->unfinished, 1, __ATOMIC_ACQ_REL);
    left = LOAD(pool->untaken);
  }
}

static void *serve(void *argument) {
  Pool *pool = (Pool *)argument;
  while (!LOAD(pool->stops)) {
    for (int look = 0; look < LOOKS && !LOAD(pool->untaken); ++look) sched_yield();
    if (!LOAD(pool->untaken)) {
      pthread_mutex_lock(&pool->lock);
      if (!LOAD(pool->untaken) && !LOAD(pool->stops)) pthread_cond_wait(&pool->posted, &pool->lock);
      pthread_mutex_unlock(&pool->lock);
    }
    work(pool);
  }
  return NULL;
}

static void post(Pool *pool, int *place, int value) {
  pthread_mutex_lock(&pool->lock);
  __atomic_store_n(place, value, __ATOMIC_RELEASE);
  pthread_cond_broadcast(&pool->posted);
  pthread_mutex_unlock(&pool->lock);
}

void *wb_workers_start(int threads) {
  Pool *pool = (Pool *)calloc(1, sizeof *pool);
  if (!pool) return NULL;
  pthread_mutex_init(&pool->lock, NULL);
  pthread_cond_init(&pool->posted, NULL);
  pool->threads = (pthread_t *)calloc((size_t)threads, sizeof *pool->threads);
  while (pool->threads && pool->count < threads - 1 && !pthread_create(&pool->threads[pool->count], NULL, serve, pool))
    ++pool->count;
  return pool;
}

void wb_workers_spread(void *workers, void (*task)(const void *job, int part), const void *job, int parts) {
  Pool *pool = (Pool *)workers;
  pool->task = task;
  pool->job = job;
  __atomic_store_n(&pool->unfinished, parts, __ATOMIC_RELAXED);
  post(pool, &pool->untaken, parts);
  work(pool);
  while (LOAD(pool->unfinished)) sched_yield();
}

void wb_workers_stop(void *workers) {
  Pool *pool = (Pool *)workers;
  if (!pool) return;
  post(pool, &pool->stops, 1);
  for (int n = 0; n < pool->count; ++n) pthread_join(pool->threads[n], NULL);
  pthread_cond_destroy(&pool->posted);
  pthread_mutex_destroy(&pool->lock);
  free(pool->threads);
  free(pool);
}
