// Thrust's algorithms, as a program that prints a digest of what each gives.
#include <cstdio>
#include <thrust/binary_search.h>
#include <thrust/copy.h>
#include <thrust/device_vector.h>
#include <thrust/extrema.h>
#include <thrust/inner_product.h>
#include <thrust/merge.h>
#include <thrust/scan.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>
#include <thrust/transform.h>
#include <thrust/unique.h>

struct Scramble {
    __host__ __device__ unsigned operator()(unsigned x) const { return x * 2654435761u >> 20; }
};
struct IsOdd {
    __host__ __device__ bool operator()(unsigned x) const { return x & 1; }
};
struct ByLowBits {
    __host__ __device__ bool operator()(unsigned a, unsigned b) const { return (a & 63) < (b & 63); }
};

int main() {
    const int count = 100000;
    thrust::device_vector<unsigned> places(2 * count), a(count), b(count), both(2 * count);
    thrust::sequence(places.begin(), places.end(), 1u);
    auto show = [&](const char *what, const thrust::device_vector<unsigned> &values) {
        printf("%s %u\n", what, thrust::inner_product(values.begin(), values.end(), places.begin(), 0u));
    };
    thrust::transform(places.begin(), places.begin() + count, a.begin(), Scramble());
    b = a;
    thrust::stable_sort(b.begin(), b.end(), ByLowBits());
    show("stable_sort", b);
    thrust::sort(a.begin(), a.end());
    show("sort", a);
    thrust::merge(a.begin(), a.end(), a.begin(), a.end(), both.begin());
    show("merge", both);
    thrust::lower_bound(a.begin(), a.end(), b.begin(), b.end(), both.begin());
    show("lower_bound", both);
    thrust::copy_if(a.begin(), a.end(), b.begin(), IsOdd());
    show("copy_if", b);
    thrust::inclusive_scan(b.begin(), b.end(), b.begin());
    show("scan", b);
    printf("max_element %ld\n", long(thrust::max_element(b.begin(), b.end()) - b.begin()));
    printf("unique %ld\n", long(thrust::unique(a.begin(), a.end()) - a.begin()));
}
