
// What one index of a matmul's operand contributes to an element's place. Only an image has a `y` and an `x`.
template <class Index> struct Coordinates {
    Index offset, y, x;
};

// How an operand is read: in packs of WIDTH elements, which run along K or along its rows or columns, called its side.
// If IS_RAGGED, the last pack of a run may be partial. If IS_ACROSS, it is the other axis along which packs are neighbours.
template <bool IS_K_MAJOR, int PACK_WIDTH, bool IS_RAGGED, bool IS_ACROSS> struct Reading {
    static constexpr bool K_MAJOR = IS_K_MAJOR, RAGGED = IS_RAGGED, ACROSS = IS_ACROSS;
    static constexpr int WIDTH = PACK_WIDTH;
};

// A matrix in global memory, or the implicit im2col of an image. An element's coordinates are the sum of those of
// `along_side` and `along_k`, and outside `height` and `width` it is zero.
template <class How, class T, class Index, class AlongSide, class AlongK> struct Operand : How {
    typedef T Element;
    const T* start;
    Index height, width;
    AlongSide along_side;
    AlongK along_k;

    DEVICE static bool is_below(Index a, Index end) { return sizeof(Index) == 4 ? u32(a) < u32(end) : u64(a) < u64(end); }

    // A position beyond the end is put far above the image, so that one test serves for both.
    DEVICE static Coordinates<Index> within(Coordinates<Index> at, Extent<Index> positions) {
        return {at.offset, positions.first < positions.end ? at.y : -(Index(1) << (8 * sizeof(Index) - 2)), at.x};
    }

    // The coordinates of the first of some positions.
    DEVICE Coordinates<Index> of_side(Extent<Index> sides) const { return within(along_side(sides.first), sides); }
    DEVICE Coordinates<Index> of_k(Extent<Index> terms) const { return within(along_k(terms.first), terms); }

    // How many elements of a pack exist, with so many positions left on each axis.
    DEVICE int count(Coordinates<Index> side, Coordinates<Index> k, Index sides_left, Index terms_left) const {
        const bool is_there = is_below(side.y + k.y, height) & is_below(side.x + k.x, width);
        return !is_there ? 0 : How::RAGGED ? int(minimum<Index>(How::WIDTH, How::K_MAJOR ? terms_left : sides_left)) : How::WIDTH;
    }

    DEVICE const T* at(Coordinates<Index> side, Coordinates<Index> k) const { return start + (side.offset + k.offset); }

    // Starts to copy a pack to shared memory.
    DEVICE void copy(T* target, Coordinates<Index> side, Coordinates<Index> k, Index sides_left, Index terms_left) const {
        const int live = count(side, k, sides_left, terms_left);
        if constexpr (How::WIDTH * sizeof(T) >= 4) {
            copy_async<How::WIDTH * sizeof(T)>(target, at(side, k), live * sizeof(T));
        } else {
            *target = live ? read(at(side, k)) : T();
        }
    }
};

template <class How, class T, class Index, class AlongSide, class AlongK>
DEVICE Operand<How, T, Index, AlongSide, AlongK> read_as(const T* start, Index height, Index width, AlongSide along_side, AlongK along_k) {
    return {{}, start, height, width, along_side, along_k};
}

// Copies SIDE positions of an operand to shared memory, K terms at a time, with zeros beyond its ends.
//
// With packs of 16 bytes a thread has one place along K and a few along the side, whose coordinates it keeps. With narrower
// ones it would have too many, so it computes them each time.
template <class Source, int SIDE, int K, class Index> struct Loader {
    typedef typename Source::Element T;
    typedef Factor<T, SIDE, K, Source::K_MAJOR> Stage;
    static constexpr int WIDTH = Source::WIDTH, BYTES = WIDTH * sizeof(T);
    // So many threads share a run of packs.
    static constexpr int LANES = Source::K_MAJOR ? K / WIDTH : THREADS / K;
    static constexpr int SIDE_STEP = Source::K_MAJOR ? THREADS / LANES : LANES * WIDTH;
    static constexpr int KEPT = BYTES == 16 ? (SIDE + SIDE_STEP - 1) / SIDE_STEP : 1;

    const Source source;
    const Extent<Index> sides;
    Coordinates<Index> kept[KEPT];

        DEVICE static u32 along() { return (Source::ACROSS ? threadIdx.x / (THREADS / LANES) : threadIdx.x % LANES) * WIDTH; }
    DEVICE static u32 across() { return Source::ACROSS ? threadIdx.x % (THREADS / LANES) : threadIdx.x / LANES; }
    DEVICE static u32 side_of(int copy) { return (Source::K_MAJOR ? across() : along()) + copy * SIDE_STEP; }

    DEVICE Loader(Source source, Extent<Index> sides) : source(source), sides(sides) {
        UNROLL for (int copy = 0; copy < KEPT; copy++) kept[copy] = source.of_side({sides.first + Index(side_of(copy)), sides.end});
    }

    DEVICE void copy_pack(T* target, u32 side, u32 k, Coordinates<Index> of_side, Coordinates<Index> of_k, Extent<Index> terms) const {
        source.copy(target, of_side, of_k, sides.end - sides.first - Index(side), terms.end - terms.first - Index(k));
    }

    DEVICE void fetch(Stage stage, Extent<Index> terms) const {
        if constexpr (BYTES == 16) {
            const u32 k = Source::K_MAJOR ? along() : across();
            const Coordinates<Index> of_k = source.of_k({terms.first + Index(k), terms.end});
            if (SIDE < SIDE_STEP && side_of(0) >= SIDE) return;
            UNROLL for (int copy = 0; copy < KEPT; copy++) {
                copy_pack(stage.at(side_of(0), k, copy * SIDE_STEP), side_of(copy), k, kept[copy], of_k, terms);
            }
        } else {
            constexpr int PACKS = SIDE * K / WIDTH, ALONG = (Source::K_MAJOR ? K : SIDE) / WIDTH;
            NO_UNROLL for (u32 pack = threadIdx.x; pack < PACKS; pack += THREADS) {
                const u32 within = pack % ALONG * WIDTH, run = pack / ALONG;
                const u32 side = Source::K_MAJOR ? run : within, k = Source::K_MAJOR ? within : run;
                const Coordinates<Index> of_side = source.of_side({sides.first + Index(side), sides.end});
                copy_pack(stage.at(side, k), side, k, of_side, source.of_k({terms.first + Index(k), terms.end}), terms);
            }
        }
    }
};
