/* Suppression with a result of a fixed size. One heap holds the boxes of all classes, and a box covers its own class. */
#ifndef WB_BEST_BOXES_H
#define WB_BEST_BOXES_H

#include "suppress.h"

/* Its room is for each sample. */
typedef wb_suppress_shape wb_best_boxes_shape;

/* Lists the boxes that score above 0 and survive, best first, and then -1. `heap` has a number for each box. */
WB_INLINE void wb_best_boxes(const wb_best_boxes_shape *s, int64_t *kept, int32_t *heap, const float *boxes,
                             const float *scores, const int64_t *classes, const float *overlap, int part) {
  const float least = 0.0f;
  (void)part;
  for (int sample = 0; sample < s->samples; ++sample) {
    int waiting = wb_candidates(heap, scores, s->boxes, &least), count = 0;
    for (int at = waiting / 2 - 1; at >= 0; --at) wb_sift(heap, waiting, at, heap[at], scores);
    while (waiting && count < s->room) {
      const int32_t best = heap[0];
      const wb_box box = wb_box_of(s, boxes + 4 * (size_t)best);
      int other = 0;
      --waiting;
      wb_sift(heap, waiting, 0, heap[waiting], scores);
      while (other < count && (classes[kept[other]] != classes[best] ||
                               !wb_overlaps(box, wb_box_of(s, boxes + 4 * (size_t)kept[other]), *overlap)))
        ++other;
      if (other == count) kept[count++] = best;
    }
    while (count < s->room) kept[count++] = -1;
    boxes += 4 * (size_t)s->boxes, scores += s->boxes, classes += s->boxes, kept += s->room;
  }
}

#endif
