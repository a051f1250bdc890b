// Launches the kernels of `features.cu` from the cubin that is named, and compares what they give with
// the right values. With a second argument, it launches only the kernel that faults.
#include <cstdio>
#include <cstdlib>
#include <initializer_list>

using Word = unsigned long long;
static cudaLibrary_t library;
static Word *buffer, words[64];
static int failures;

static void must(cudaError_t status, const char *what) {
    if (status != cudaSuccess) {
        printf("FAILED %s: %s\n", what, cudaGetErrorString(status));
        exit(1);
    }
}

static void expect(const char *what, Word got, Word right) {
    if (got != right) {
        printf("FAILED %s: %llu, not %llu\n", what, got, right);
        failures++;
    }
}

static void launch(const char *name, Word x, std::initializer_list<Word> right = {}, int threads = 1, int blocks = 1) {
    cudaKernel_t kernel;
    void *arguments[] = {&buffer, &x};
    must(cudaLibraryGetKernel(&kernel, library, name), name);
    must(cudaMemset(buffer, 0, sizeof words), name);
    must(cudaLaunchKernel((const void *)kernel, blocks, threads, arguments, 256), name);
    must(cudaMemcpy(words, buffer, sizeof words, cudaMemcpyDeviceToHost), name);
    int index = 0;
    for (Word word : right) expect(name, words[index++], word);
}

static void *variable(const char *name) {
    void *address;
    must(cudaLibraryGetGlobal(&address, nullptr, library, name), name);
    return address;
}

int main(int count, char **arguments) {
    must(cudaMalloc(&buffer, sizeof words), "the buffer");
    must(cudaLibraryLoadFromFile(&library, arguments[1], nullptr, nullptr, 0, nullptr, nullptr, 0), "loading");
    if (count > 2) launch("faults", 1);

    launch("writes_global", 5, {}, 3);
    launch("reads_global", 0, {15, 30});
    must(cudaMemcpy(words, variable("counter"), sizeof(Word), cudaMemcpyDeviceToHost), "counter");
    expect("the counter on the host", words[0], 15);
    launch("reads_initialized", 2, {33, 22});
    launch("uses_managed", 0, {7});
    launch("uses_managed", 0, {8});
    launch("reads_constants", 2, {303});
    short pair[2] = {5, 6};
    must(cudaMemcpy(variable("from_host"), pair, sizeof pair, cudaMemcpyHostToDevice), "from_host");
    launch("reads_constant_of_host", 0, {106});
    launch("static_shared", 4, {35, 34}, 32);
    launch("dynamic_shared", 10, {341, 330}, 32);
    launch("prints", 42);
    launch("asserts", 3, {3});
    launch("allocates", 123);
    launch("frees", words[1], {123});
    launch("bounded", 7, {142}, 32);
    launch("divides", 3, {4});
    launch("clustered", 10, {11, 10}, 1, 2);
    launch("recurses", 10, {55});
    launch("recurses_too", 9, {35});
    launch("multiplies_matrices", 3, {96}, 32);
    launch("jumps", 2, {77});
    launch("stores_pointer", 1);
    launch("calls_pointer", 9, {81});
    launch("stores_pointer", 0);
    launch("calls_pointer", 9, {18});
    launch("calls_directly", 3, {15});

    unsigned texels[4] = {5, 6, 7, 8};
    cudaResourceDesc resource = {cudaResourceTypeLinear};
    resource.res.linear = {nullptr, cudaCreateChannelDesc<unsigned>(), sizeof texels};
    must(cudaMalloc(&resource.res.linear.devPtr, sizeof texels), "the texels");
    must(cudaMemcpy(resource.res.linear.devPtr, texels, sizeof texels, cudaMemcpyHostToDevice), "the texels");
    cudaTextureDesc sampling = {};
    cudaTextureObject_t texture;
    must(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr), "the texture");
    launch("reads_texture", texture, {7});
    puts(failures ? "FAILED" : "all values are right");
    return failures != 0;
}
