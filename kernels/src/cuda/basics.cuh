
DEVICE float round_to_bf16(float x) { return __uint_as_float(pack_bf16(0.0f, x)); }

// The upper half of a float.
struct bf16 {
    unsigned short bits;
    DEVICE operator float() const { return __uint_as_float(u32(bits) << 16); }
    DEVICE void operator=(float x) { bits = pack_bf16(x, 0.0f); }
};

// For a float that has been rounded already.
DEVICE bf16 upper_half(float x) { return {(unsigned short)(__float_as_uint(x) >> 16)}; }

// Part of one of the buffers whose addresses begin the frame.
struct Place {
    u64 buffer, offset, bytes;
};

template <int COUNT> struct Places {
    Place of[COUNT];
};

template <class T> DEVICE void declare(const T* start, u64 bytes) { READABLE(start, bytes); }
template <class T> DEVICE void declare(T* start, u64 bytes) { WRITABLE(start, bytes); }

template <class T> DEVICE T* operand(const u64* frame, Place place) {
    T* start = global_pointer<T>(frame[place.buffer] + place.offset);
    declare(start, place.bytes);
    return start;
}

// Neighbouring elements that move in one access, at an address that is aligned to all of them.
template <class T, int WIDTH> struct alignas(WIDTH * sizeof(T)) Pack {
    T of[WIDTH];
};

// A kernel's pointers are to constants unless it writes through them.
template <class T> DEVICE T read(const T* source) { return load_readonly(source); }
template <class T> DEVICE T read(T* source) { return *source; }
template <int WIDTH, class T> DEVICE const Pack<T, WIDTH>* as_pack(const T* start) { return reinterpret_cast<const Pack<T, WIDTH>*>(start); }
template <int WIDTH, class T> DEVICE Pack<T, WIDTH>* as_pack(T* start) { return reinterpret_cast<Pack<T, WIDTH>*>(start); }

// The last pack of a row may have a `count` below its width.
template <int WIDTH, class T> DEVICE auto load_pack(T* source, int count) {
    if (count == WIDTH) return read(as_pack<WIDTH>(source));
    decltype(read(as_pack<WIDTH>(source))) pack = {};
    UNROLL for (int lane = 0; lane < WIDTH - 1; lane++) {
        if (lane < count) pack.of[lane] = read(source + lane);
    }
    return pack;
}

template <int WIDTH, class T> DEVICE void store_pack(T* target, Pack<T, WIDTH> pack, int count) {
    if (count == WIDTH) {
        *as_pack<WIDTH>(target) = pack;
        return;
    }
    UNROLL for (int lane = 0; lane < WIDTH - 1; lane++) {
        if (lane < count) target[lane] = pack.of[lane];
    }
}

// Each kernel uses one of these namespaces, since narrow indices take half the registers and are much cheaper to divide.
// The first two functions take no negative dividend, which makes them cheaper.
#define INDEX_ARITHMETIC(name, Signed, Unsigned)                                                      \
    namespace name {                                                                                  \
    typedef Signed Index;                                                                             \
    DEVICE Index quotient(Index a, Index b) { return Unsigned(a) / Unsigned(b); }                     \
    DEVICE Index remainder(Index a, Index b) { return Unsigned(a) % Unsigned(b); }                    \
    DEVICE Index floor_quotient(Index a, Index b) { return a / b - (a % b < 0); }                     \
    DEVICE Index floor_remainder(Index a, Index b) { return a - floor_quotient(a, b) * b; }           \
    DEVICE Index clamp(Index a, Index extent) { return a < 0 ? 0 : a < extent ? a : extent - 1; }     \
    DEVICE Index lookup(const u32* indices, Index at, Index extent) {                                 \
        const u32 index = read(indices + at);                                                         \
        return index < Unsigned(extent) ? Index(index) : extent - 1;                                  \
    }                                                                                                 \
    }
INDEX_ARITHMETIC(narrow, int, u32)
INDEX_ARITHMETIC(wide, long long, u64)

// The first of some positions, and where they end.
template <class Index> struct Extent {
    Index first, end;
};

__device__ constexpr int smaller(int a, int b) { return a < b ? a : b; }

// These keep a NaN, which `fmaxf` would drop.
template <class T> DEVICE T maximum(T a, T b) { return a > b || a != a ? a : b; }
template <class T> DEVICE T minimum(T a, T b) { return a < b || a != a ? a : b; }
DEVICE float relu(float x) { return x < 0.0f ? 0.0f : x; }

DEVICE float sigmoid(float x) { return 1.0f / (1.0f + expf(-x)); }

DEVICE u32 saturated(float x) { return x >= 4294967296.0f ? 0xffffffffu : x > 0.0f ? u32(x) : 0u; }

DEVICE int saturated_signed(float x) { return x >= 2147483648.0f ? 0x7fffffff : x > -2147483648.0f ? int(x) : x != x ? 0 : -0x7fffffff - 1; }

// These have a result for every input, as on the CPU.
template <class T> DEVICE T integer_quotient(T a, T b) { return b == 0 ? T(0) : T(-1) < T(0) && b == T(-1) ? T(0u - u32(a)) : a / b; }
template <class T> DEVICE T integer_fmod(T a, T b) { return b == 0 ? T(0) : T(u32(a) - u32(integer_quotient(a, b)) * u32(b)); }
template <class T> DEVICE T bitwise_left_shift(T a, T amount) { return u32(amount) < 32 ? T(u32(a) << amount) : T(0); }
template <class T> DEVICE T bitwise_right_shift(T a, T amount) { return u32(amount) < 32 ? a >> amount : a >> 31 >> 1; }

DEVICE u32 scramble(u32 x) {
    x = (x ^ x >> 16) * 0x7feb352du;
    x = (x ^ x >> 15) * 0x846ca68bu;
    return x ^ x >> 16;
}

// The same numbers as on the CPU.
DEVICE float uniform(u32 first_key, u32 second_key, u32 position) {
    return float(scramble(scramble(position + first_key) ^ second_key) >> 8) * (1.0f / 16777216.0f);
}
