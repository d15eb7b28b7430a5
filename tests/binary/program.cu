// Read by the tests, never run.
extern "C" __global__ void scale(float* x, float factor) { x[threadIdx.x] *= factor; }

int main() { scale<<<1, 1>>>(nullptr, 2); }
