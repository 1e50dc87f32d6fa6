/* Runs MiniLM on "hello". Takes the model's path, and the first number that it should give. */
#include <jitney/jitney_c.h>
#include <stdio.h>
#include <stdlib.h>

static void check(jitney_status status) {
  if (status == JITNEY_OK) return;
  fprintf(stderr, "%s: %s\n", jitney_status_name(status), jitney_last_error());
  exit(1);
}

static void add_row(jitney_tensor_list* inputs, const char* name, int64_t a, int64_t b, int64_t c) {
  const int64_t shape[] = {1, 3}, row[] = {a, b, c};
  jitney_tensor* tensor;
  check(jitney_tensor_copy(JITNEY_I64, shape, 2, row, sizeof row, &tensor));
  check(jitney_tensor_list_add(inputs, name, tensor));
  jitney_release(tensor);
}

int main(int count, char** arguments) {
  jitney_graph* model;
  jitney_tensor_list *inputs, *outputs;
  jitney_tensor* hidden;
  jitney_tensor_info info;
  if (count != 3) return 2;

  check(jitney_load(arguments[1], NULL, &model));
  check(jitney_tensor_list_create(&inputs));
  add_row(inputs, "input_ids", 101, 7592, 102);
  add_row(inputs, "attention_mask", 1, 1, 1);
  add_row(inputs, "token_type_ids", 0, 0, 0);
  check(jitney_run(model, inputs, NULL, &outputs));
  check(jitney_tensor_list_get(outputs, 0, NULL, &hidden));
  check(jitney_tensor_describe(hidden, &info));
  const double first = *(const float*)info.data, error = first - atof(arguments[2]);
  printf("MiniLM from C: %f\n", first);

  jitney_release(hidden);
  jitney_release(outputs);
  jitney_release(inputs);
  jitney_release(model);
  return error > -1e-4 && error < 1e-4 ? 0 : 1;
}
