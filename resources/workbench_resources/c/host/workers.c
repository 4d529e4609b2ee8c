#include "workers.h"

#include <stdlib.h>

#include "system_threads.h"

/* A layer often takes less time than waking a thread does, so a worker looks this often before it sleeps. */
#define LOOKS 2000

typedef struct {
  wb_lock lock;
  wb_condition posted;
  wb_thread *threads;
  int count;
  wb_shared stops;
  void (*task)(const void *, int);
  const void *job;
  wb_shared untaken, unfinished;
} Pool;

/* Whoever comes takes the next part, so a thread that is late holds nothing up. */
static void work(Pool *pool) {
  wb_shared left = WB_LOAD(pool->untaken);
  while (left > 0) {
    if (wb_change(&pool->untaken, left, left - 1)) {
      pool->task(pool->job, (int)left - 1);
      wb_count_down(&pool->unfinished);
    }
    left = WB_LOAD(pool->untaken);
  }
}

static WB_THREAD_RESULT serve(void *argument) {
  Pool *pool = (Pool *)argument;
  while (!WB_LOAD(pool->stops)) {
    for (int look = 0; look < LOOKS && !WB_LOAD(pool->untaken); ++look) wb_yield();
    if (!WB_LOAD(pool->untaken)) {
      wb_acquire(&pool->lock);
      if (!WB_LOAD(pool->untaken) && !WB_LOAD(pool->stops)) wb_wait(&pool->posted, &pool->lock);
      wb_release(&pool->lock);
    }
    work(pool);
  }
  return 0;
}

static void post(Pool *pool, wb_shared *place, int value) {
  wb_acquire(&pool->lock);
  wb_store(place, value);
  wb_wake_all(&pool->posted);
  wb_release(&pool->lock);
}

void *wb_workers_start(int threads) {
  Pool *pool = (Pool *)calloc(1, sizeof *pool);
  if (!pool) return NULL;
  wb_make_lock(&pool->lock, &pool->posted);
  pool->threads = (wb_thread *)calloc((size_t)threads, sizeof *pool->threads);
  while (pool->threads && pool->count < threads - 1 && wb_start(&pool->threads[pool->count], serve, pool))
    ++pool->count;
  return pool;
}

void wb_workers_spread(void *workers, void (*task)(const void *job, int part), const void *job, int parts) {
  Pool *pool = (Pool *)workers;
  pool->task = task;
  pool->job = job;
  wb_store(&pool->unfinished, parts);
  post(pool, &pool->untaken, parts);
  work(pool);
  while (WB_LOAD(pool->unfinished)) wb_yield();
}

void wb_workers_stop(void *workers) {
  Pool *pool = (Pool *)workers;
  if (!pool) return;
  post(pool, &pool->stops, 1);
  for (int n = 0; n < pool->count; ++n) wb_join(pool->threads[n]);
  wb_end_lock(&pool->lock, &pool->posted);
  free(pool->threads);
  free(pool);
}
