/* Arguments: the weights, the threads, then the extents of one input. Elements come in, and go out, as bytes. */
#include HEADER
#include HEADER

int main(int count, char **arguments) {
    kernlet_model *model;
    kernlet_tensor input = {NULL, count - 3, {0}}, output;
    size_t size = 1;
    for (int axis = 0; axis < input.rank; axis++) size *= (size_t)(input.shape[axis] = atoi(arguments[3 + axis]));
    input.data = malloc(4 * size);
    if (fread(input.data, 4, size, stdin) != size) return 100;

    int status = LOAD(&model, arguments[1], atoi(arguments[2]));
    for (int call = 0; call < 3 && !status; call++) status = kernlet_predict(model, &input, &output);
    if (status) {
        fputs(kernlet_message(status), stderr);
    } else {
        size = 1;
        for (int axis = 0; axis < output.rank; axis++) size *= (size_t)output.shape[axis];
        fwrite(output.data, 4, size, stdout);
    }
    kernlet_free(model);
    free(input.data);
    return status;
}
