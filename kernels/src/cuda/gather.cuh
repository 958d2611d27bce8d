
// Sizes and strides count elements, and unused leading dimensions have size 1.
struct Gather {
    u64 source, target, element_bytes, first, count, sizes[8], strides[8], target_strides[8];
};

template <class T> DEVICE void gather_one(const Gather& job, u64 position) {
    u64 rest = job.first + position, offset = 0, span = 1, place = 0, target_span = 1, elements = 1;
    UNROLL for (int axis = 7; axis >= 0; axis--) {
        if (job.sizes[axis] == 1) continue;
        offset += rest % job.sizes[axis] * job.strides[axis];
        place += rest % job.sizes[axis] * job.target_strides[axis];
        rest /= job.sizes[axis];
        span += (job.sizes[axis] - 1) * job.strides[axis];
        target_span += (job.sizes[axis] - 1) * job.target_strides[axis];
        elements *= job.sizes[axis];
    }
    const T* source = reinterpret_cast<const T*>(job.source);
    T* target = reinterpret_cast<T*>(job.target);
    declare(source, span * sizeof(T));
    declare(target, (target_span - elements + job.count) * sizeof(T));
    target[place - job.first] = source[offset];
}

// Copies `count` elements of a strided view in row-major order, from number `first` on. Only a whole copy may have
// gaps in its target.
KERNEL(gather)(const Gather job) {
    const u64 position = u64(blockIdx.x) * THREADS + threadIdx.x;
    if (position >= job.count) return;
    if (job.element_bytes == 4) {
        gather_one<u32>(job, position);
    } else if (job.element_bytes == 2) {
        gather_one<unsigned short>(job, position);
    } else {
        gather_one<u8>(job, position);
    }
}
