
DEVICE float round_to_bf16(float x) { return __uint_as_float(pack_bf16(0.0f, x)); }

// The upper half of a float.
struct bf16 {
    unsigned short bits;
    DEVICE operator float() const { return __uint_as_float(u32(bits) << 16); }
    DEVICE void operator=(float x) { bits = pack_bf16(x, 0.0f); }
};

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

// For the program's `Index` type. The first two take no negative dividend, which makes them cheaper.
#define DEFINE_INDEX_ARITHMETIC                                                                                      \
    DEVICE Index quotient(Index a, Index b) { return sizeof(Index) == 4 ? Index(u32(a) / u32(b)) : Index(u64(a) / u64(b)); } \
    DEVICE Index remainder(Index a, Index b) { return a - quotient(a, b) * b; }                                      \
    DEVICE Index floor_quotient(Index a, Index b) { return a / b - (a % b < 0); }                                    \
    DEVICE Index floor_remainder(Index a, Index b) { return a - floor_quotient(a, b) * b; }                          \
    DEVICE Index clamp(Index a, Index extent) { return a < 0 ? 0 : a < extent ? a : extent - 1; }                 \
    DEVICE Index lookup(const u32* indices, Index at, Index extent) { return indices[at] < u64(extent) ? Index(indices[at]) : extent - 1; }

// Neighbouring elements that move in one access.
template <class T, int WIDTH> struct alignas(WIDTH * sizeof(T)) Pack {
    T of[WIDTH];
};

// Four neighbouring elements, which move in one access if they are all there and aligned.
template <class T> struct alignas(4 * sizeof(T)) Quad {
    T of[4];
};

template <class T> DEVICE bool is_whole_quad(const T* start, int count) {
    return count == 4 && reinterpret_cast<u64>(start) % sizeof(Quad<T>) == 0;
}

template <class T> DEVICE Quad<T> load_quad(const T* source, int count) {
    if (is_whole_quad(source, count)) return *reinterpret_cast<const Quad<T>*>(source);
    Quad<T> quad;
    UNROLL for (int lane = 0; lane < 4; lane++) quad.of[lane] = lane < count ? source[lane] : T();
    return quad;
}

template <class T> DEVICE void store_quad(T* target, Quad<T> quad, int count) {
    if (is_whole_quad(target, count)) {
        *reinterpret_cast<Quad<T>*>(target) = quad;
        return;
    }
    UNROLL for (int lane = 0; lane < 4; lane++) {
        if (lane < count) target[lane] = quad.of[lane];
    }
}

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
