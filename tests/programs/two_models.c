/* Links the bundles "first" and "second", and prints the first number that each gives for 0, 1, ... 7. */
#include <jitney/routines.h>
#include <stdio.h>
#include <stdlib.h>

#include "first_bundle.h"
#include "second_bundle.h"

FIRST_EMBED_WEIGHTS("first/weights.bin");
SECOND_EMBED_WEIGHTS("second/weights.bin");

static void check(jitney_status status) {
  if (status == JITNEY_OK) return;
  fprintf(stderr, "%s: %s\n", jitney_status_name(status), jitney_last_error());
  exit(1);
}

static void run_and_release(jitney_graph* graph) {
  const int64_t shape[] = {1, 8};
  const float row[] = {0, 1, 2, 3, 4, 5, 6, 7};
  jitney_tensor *x, *y;
  jitney_tensor_list *inputs, *outputs;
  jitney_tensor_info info;
  check(jitney_tensor_copy(JITNEY_F32, shape, 2, row, sizeof row, &x));
  check(jitney_tensor_list_create(&inputs));
  check(jitney_tensor_list_add(inputs, NULL, x));
  check(jitney_run(graph, inputs, NULL, &outputs));
  check(jitney_tensor_list_get(outputs, 0, NULL, &y));
  check(jitney_tensor_describe(y, &info));
  printf("%a\n", *(const float*)info.data);
  jitney_release(y);
  jitney_release(outputs);
  jitney_release(inputs);
  jitney_release(x);
  jitney_release(graph);
}

int main(void) {
  jitney_graph *first, *second, *mixed;
  check(first_load(NULL, NULL, &first));
  check(second_load("model", NULL, &second));
  run_and_release(first);
  run_and_release(second);
  if (jitney_load_linked(&first_bundle, second_weights, second_weights_size, NULL, NULL, &mixed) !=
      JITNEY_INVALID_MODEL)
    return 1;
  return jitney_rt_pow(2, 3) == 8 ? 0 : 1;
}
