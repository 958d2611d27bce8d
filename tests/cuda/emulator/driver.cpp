// A stand-in for libcuda, with only the functions that tensor-core calls.
//
// It is as unhelpful as the rules allow: queued work runs only when something waits for it, new memory
// holds NaN, freeing waits for nothing, and a graph's branches run out of order.
// It encodes our reading of those rules, and no more.
//
// EMULATOR_GPUS, EMULATOR_ARCHITECTURE and EMULATOR_DRIVER change what it claims to be. They are 1, 90 and 13000 at first.
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <span>
#include <utility>
#include <vector>

#include "emulator.h"

using emulator::fault;
using emulator::Size;
using Address = std::uintptr_t;
using Work = std::function<void()>;

enum Result : unsigned {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    INVALID_DEVICE = 101,
    INVALID_IMAGE = 200,
    NO_BINARY_FOR_GPU = 209,
    UNSUPPORTED_PTX_VERSION = 222,
    NOT_FOUND = 500,
    NOT_READY = 600,
    ILLEGAL_ADDRESS = 700,
};

struct Stream;

// A place in a stream's order.
struct Event {
    Stream* stream = nullptr;
    Size position = 0;

    bool is_complete() const;
};

struct Stream {
    struct Entry {
        Work work;
        Event awaited = {};
    };

    std::deque<Entry> queue;
    Size finished = 0;
    bool is_stalled = false, was_queried = false, is_running = false;

    Result push(Work work) { return queue.push_back({std::move(work)}), SUCCESS; }

    Result run_until(Size count) {
        if (is_stalled) fault("waiting for an exchange that will never end");
        const auto wait = std::ranges::find_if(queue, [](const Entry& entry) { return entry.awaited.stream; });
        if (wait != queue.end()) wait->awaited.stream->run_ahead();
        while (finished < count && !queue.empty()) run_next();
        return SUCCESS;
    }

    // A stream runs only once another waits for it, but then it gets as far ahead as its own waits allow.
    void run_ahead() {
        while (!is_running && !is_stalled && !queue.empty() && queue.front().awaited.is_complete()) run_next();
    }

    void run_next() {
        is_running = true;
        if (const auto [other, position] = queue.front().awaited; other && !other->is_running) {
            other->run_until(position);
            other->run_ahead();
        }
        queue.front().work();
        queue.pop_front();
        finished++;
        is_running = false;
    }
};

bool Event::is_complete() const { return !stream || stream->finished >= position; }

struct Node {
    Size number;
    Work work;
    Size dependencies;
    std::vector<Size> dependents = {};
};

struct Graph {
    std::deque<Node> nodes;
    unsigned replays = 0;

    // The first replay always takes the latest node that is ready, which a missing edge lets run too soon. Others take any.
    void replay(Stream& stream) {
        std::minstd_rand random(replays);
        std::vector<Size> unmet, ready;
        for (const Node& node : nodes) {
            if (unmet.emplace_back(node.dependencies) == 0) ready.push_back(node.number);
        }
        while (!ready.empty()) {
            const auto chosen = replays == 0 ? std::ranges::max_element(ready) : ready.begin() + random() % ready.size();
            const Node& node = nodes[*chosen];
            ready.erase(chosen);
            stream.push(node.work);
            for (const Size dependent : node.dependents) {
                if (--unmet[dependent] == 0) ready.push_back(dependent);
            }
        }
        replays++;
    }
};

struct Function {
    std::string name;
    // Null in an image from NVIDIA's compiler, which can be loaded and put in a graph but not run.
    const emulator::Kernel* kernel;
    std::weak_ptr<void> module;
};

struct Module {
    bool is_real;
    std::map<std::string, const emulator::Kernel*> kernels;
    std::deque<Function> functions = {};
    std::shared_ptr<void> life = std::make_shared<char>();
};

// CUDA_KERNEL_NODE_PARAMS_v1.
struct Launch {
    Function* function;
    unsigned blocks, grid_y, grid_z, threads, block_y, block_z, shared_bytes;
    void **parameters, **extra;
};

namespace {

using Allocations = std::map<Address, Size>;
constexpr Size DEVICE_BYTES = Size(80) << 30;
// An allocation this large starts as zeros instead of NaN, and takes memory only where it is touched. The counter needs zeros.
Size sparse_bytes() { return emulator::mode == emulator::Mode::counted ? 0 : Size(256) << 20; }

struct Context {};

std::mutex driver_lock;
Allocations device_memory, pinned_memory;
// One for each GPU. The GPUs share one memory.
Context contexts[8];
thread_local std::vector<Context*> context_stack;
// For each thread, so that tests can run side by side.
thread_local std::map<std::string, long> calls;
thread_local std::map<std::string, Result> planned_failures;
thread_local std::map<std::string, long> forgetful_calls;
Result fatal_error;

int setting(const char* name, int otherwise) {
    const char* text = std::getenv(name);
    return text ? std::atoi(text) : otherwise;
}

int gpu_count() { return std::min<int>(setting("EMULATOR_GPUS", 1), std::size(contexts)); }
int architecture() { return setting("EMULATOR_ARCHITECTURE", 90); }
int driver_version() { return setting("EMULATOR_DRIVER", 13000); }

Context& current_context(const char* function) {
    if (context_stack.empty()) fault(std::string(function) + " with no current context");
    return *context_stack.back();
}

Result enter(const char* function) {
    current_context(function);
    calls[function]++;
    const auto planned = planned_failures.extract(function);
    if (planned && planned.mapped() == ILLEGAL_ADDRESS) fatal_error = ILLEGAL_ADDRESS;
    return planned ? planned.mapped() : fatal_error;
}

// Each function that needs a context starts with this.
#define ENTER                                 \
    const std::lock_guard guard(driver_lock); \
    if (const Result failure = enter(__func__)) return failure

bool forgets_order(const char* function) { return forgetful_calls[function] == calls[function]; }

Size left_in(const Allocations& allocations, Address address) {
    auto after = allocations.upper_bound(address);
    if (after == allocations.begin()) return 0;
    const auto [start, bytes] = *--after;
    return address < start + bytes ? start + bytes - address : 0;
}

Result allocate(Allocations& allocations, void* result, Size bytes) {
    if (bytes == 0) fault("an empty allocation");
    if (bytes > DEVICE_BYTES) return OUT_OF_MEMORY;
    void* memory = bytes >= sparse_bytes() ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
                                         : std::memset(std::aligned_alloc(256, (bytes + 255) / 256 * 256), 0xff, bytes);
    if (memory == MAP_FAILED) return OUT_OF_MEMORY;
    allocations[Address(memory)] = bytes;
    std::memcpy(result, &memory, sizeof memory);
    return SUCCESS;
}

Result release(Allocations& allocations, Address address) {
    const auto allocation = allocations.extract(address);
    if (!allocation) fault("freeing memory that is not allocated");
    void* memory = reinterpret_cast<void*>(address);
    allocation.mapped() >= sparse_bytes() ? void(munmap(memory, allocation.mapped())) : std::free(memory);
    return SUCCESS;
}

Result copy(Stream* stream, Address device, Address host, Size bytes, bool to_device) {
    calls[to_device ? "bytes to the device" : "bytes to the host"] += bytes;
    return stream->push([=] {
        if (left_in(device_memory, device) < bytes) fault("a copy outside the device's memory");
        // The rules do not say when pageable memory is touched, so the runtime must never pass any.
        if (left_in(pinned_memory, host) < bytes) fault("a copy outside pinned memory");
        std::memcpy(reinterpret_cast<void*>(to_device ? device : host), reinterpret_cast<void*>(to_device ? host : device), bytes);
    });
}

// A cubin must be for this very GPU, from no later major version. PTX may be for an older GPU, from no later version.
Result check_image(const char* image) {
    char format[6];
    int version, target;
    if (std::sscanf(image, "emulated %5s %d %d", format, &version, &target) != 3) return INVALID_IMAGE;
    if (format == std::string("ptx")) {
        return version > driver_version() ? UNSUPPORTED_PTX_VERSION : target > architecture() ? NO_BINARY_FOR_GPU : SUCCESS;
    }
    return version / 1000 > driver_version() / 1000 ? INVALID_IMAGE : target != architecture() ? NO_BINARY_FOR_GPU : SUCCESS;
}

// It keeps a copy of the parameters' values.
Work kernel_work(const Launch& launch) {
    const auto [function, blocks, grid_y, grid_z, threads, block_y, block_z, shared_bytes, parameters, extra] = launch;
    if (blocks == 0 || blocks > 0x7fffffff) fault("a grid of " + std::to_string(blocks) + " blocks");
    if (grid_y * grid_z * block_y * block_z != 1 || shared_bytes || extra) fault("a launch that is not modelled");
    if (!function->kernel) return [] { fault("a run of code from NVIDIA's compiler"); };
    std::vector<std::vector<char>> values;
    Size total = 0;
    for (Size number = 0; number < function->kernel->parameter_count; number++) {
        const auto start = static_cast<char*>(parameters[number]);
        total += values.emplace_back(start, start + function->kernel->parameter_bytes[number]).size();
    }
    if (total > 4096) fault("more than 4096 bytes of parameters");
    return [=, module = function->module]() mutable {
        if (module.expired()) fault("a run of a kernel whose module is unloaded");
        std::vector<void*> pointers;
        for (auto& value : values) pointers.push_back(value.data());
        emulator::run(function->name, *function->kernel, pointers.data(), blocks, threads);
    };
}

Result add_node(Node** added, Graph& graph, Node* const* dependencies, Size count, Work work) {
    const Size number = graph.nodes.size();
    for (Node* dependency : std::span(dependencies, count)) {
        if (dependency->number >= number || dependency != &graph.nodes[dependency->number]) fault("an edge from another graph");
        if (!dependency->dependents.empty() && dependency->dependents.back() == number) fault("an edge that is given twice");
        dependency->dependents.push_back(number);
    }
    calls["joins"] += count > 1;
    return *added = &graph.nodes.emplace_back(number, std::move(work), count), SUCCESS;
}

}  // namespace

Size emulator::bytes_left(Address address) { return std::max(left_in(device_memory, address), left_in(pinned_memory, address)); }
int emulator::current_gpu() { return &current_context("NCCL") - contexts; }
void emulator::enqueue(void* stream, Work work) { const std::lock_guard guard(driver_lock); static_cast<Stream*>(stream)->push(std::move(work)); }
void emulator::set_stalled(void* stream, bool is_stalled) { static_cast<Stream*>(stream)->is_stalled = is_stalled; }

extern "C" {

// For tests: how often this thread has called a function, or how many bytes it has copied,
// nodes it has replayed, or nodes it has added that join branches.
long standInCalls(const char* function) { return calls[function]; }
// For tests: this thread's next call of the function fails. After an illegal address, so does every other call.
void standInFail(const char* function, Result result) { planned_failures[function] = result; }
// For tests: of this thread's next calls of the function, the one with this number, from 1, ignores what it should wait for.
void standInForgetOrder(const char* function, long number) { forgetful_calls[function] = calls[function] + number; }

Result cuGetErrorName(Result result, const char** name) {
    switch (result) {
#define NAME(error) \
    case error: return *name = "CUDA_ERROR_" #error, SUCCESS;
        NAME(OUT_OF_MEMORY) NAME(INVALID_DEVICE) NAME(INVALID_IMAGE) NAME(NO_BINARY_FOR_GPU) NAME(UNSUPPORTED_PTX_VERSION)
        NAME(NOT_FOUND) NAME(ILLEGAL_ADDRESS)
    default: return *name = nullptr, INVALID_VALUE;
    }
}

Result cuInit(unsigned) { return SUCCESS; }
// NVIDIA's NVRTC asks for this, to share the driver's cache, and does without.
Result cuGetExportTable(const void** table, const void*) { return *table = nullptr, INVALID_VALUE; }
Result cuDriverGetVersion(int* version) { return *version = driver_version(), SUCCESS; }
Result cuDeviceGetCount(int* count) { return *count = gpu_count(), SUCCESS; }
Result cuDeviceGet(int* device, int ordinal) { return *device = ordinal, ordinal < gpu_count() ? SUCCESS : INVALID_DEVICE; }
Result cuDeviceGetName(char* name, int length, int) { return std::strncpy(name, "emulator", length), SUCCESS; }
// Only the compute capability is asked for, whose major number is attribute 75.
Result cuDeviceGetAttribute(int* value, int attribute, int) { return *value = attribute == 75 ? architecture() / 10 : architecture() % 10, SUCCESS; }
Result cuDevicePrimaryCtxRetain(void** context, int device) { return *context = &contexts[device], SUCCESS; }
Result cuDevicePrimaryCtxRelease_v2(int) { return SUCCESS; }
Result cuCtxPushCurrent_v2(Context* context) { return context_stack.push_back(context), SUCCESS; }
Result cuCtxPopCurrent_v2(Context** context) { return *context = &current_context(__func__), context_stack.pop_back(), SUCCESS; }
// Only tests call this one.
Result cuCtxGetCurrent(Context** context) { return *context = context_stack.empty() ? nullptr : context_stack.back(), SUCCESS; }

Result cuMemAlloc_v2(Address* address, Size bytes) { ENTER; return allocate(device_memory, address, bytes); }
Result cuMemFree_v2(Address address) { ENTER; return release(device_memory, address); }
Result cuMemHostAlloc(void** pointer, Size bytes, unsigned) { ENTER; return allocate(pinned_memory, pointer, bytes); }
Result cuMemFreeHost(void* pointer) { ENTER; return release(pinned_memory, Address(pointer)); }
Result cuMemcpyHtoDAsync_v2(Address device, const void* host, Size bytes, Stream* stream) { ENTER; return copy(stream, device, Address(host), bytes, true); }
Result cuMemcpyDtoHAsync_v2(void* host, Address device, Size bytes, Stream* stream) { ENTER; return copy(stream, device, Address(host), bytes, false); }

Result cuMemcpyDtoDAsync_v2(Address target, Address source, Size bytes, Stream* stream) {
    ENTER;
    return stream->push([=] {
        if (std::min(left_in(device_memory, target), left_in(device_memory, source)) < bytes) fault("a copy outside the device's memory");
        if (target < source + bytes && source < target + bytes) fault("a copy that overlaps itself");
        std::memcpy(reinterpret_cast<void*>(target), reinterpret_cast<void*>(source), bytes);
    });
}

Result cuMemsetD8Async(Address device, unsigned char value, Size bytes, Stream* stream) {
    ENTER;
    return stream->push([=] {
        if (left_in(device_memory, device) < bytes) fault("a fill outside the device's memory");
        void* start = reinterpret_cast<void*>(device);
        // Dropping whole pages zeroes them.
        const Size dropped = bytes >= sparse_bytes() && value == 0 && madvise(start, bytes >> 16 << 16, MADV_DONTNEED) == 0 ? bytes >> 16 << 16 : 0;
        std::memset(static_cast<char*>(start) + dropped, value, bytes - dropped);
    });
}

Result cuStreamCreate(Stream** stream, unsigned) { ENTER; return *stream = new Stream, SUCCESS; }
Result cuStreamSynchronize(Stream* stream) { ENTER; return stream->run_until(-1); }
Result cuStreamDestroy_v2(Stream* stream) { ENTER; return stream->run_until(-1), delete stream, SUCCESS; }

// Work is never done when it is first asked about.
Result cuStreamQuery(Stream* stream) {
    ENTER;
    stream->was_queried = !stream->was_queried;
    return stream->is_stalled || (stream->was_queried && !stream->queue.empty()) ? NOT_READY : stream->run_until(-1);
}

Result cuEventCreate(Event** event, unsigned) { ENTER; return *event = new Event, SUCCESS; }
Result cuEventDestroy_v2(Event* event) { ENTER; return delete event, SUCCESS; }
Result cuEventSynchronize(Event* event) { ENTER; return event->stream ? event->stream->run_until(event->position) : SUCCESS; }

Result cuEventRecord(Event* event, Stream* stream) {
    ENTER;
    return *event = {stream, stream->finished + stream->queue.size()}, SUCCESS;
}

Result cuStreamWaitEvent(Stream* stream, Event* event, unsigned flags) {
    ENTER;
    if (flags) fault("a wait that is not modelled");
    return stream->queue.push_back({[] {}, forgets_order(__func__) ? Event() : *event}), SUCCESS;
}

// NVIDIA's cubins are ELF files, and its PTX opens with a comment.
Result cuModuleLoadData(Module** module, const char* image) {
    auto loaded = std::make_unique<Module>(std::string_view(image).starts_with("\177ELF") || std::string_view(image).starts_with("//"));
    if (!loaded->is_real) {
        if (const Result refusal = check_image(image)) return refusal;
        loaded->kernels = emulator::compile(image);
    }
    ENTER;
    return *module = loaded.release(), SUCCESS;
}

Result cuModuleUnload(Module* module) { ENTER; return delete module, SUCCESS; }

Result cuModuleGetFunction(Function** function, Module* module, const char* name) {
    ENTER;
    if (!module->is_real && !module->kernels.contains(name)) return NOT_FOUND;
    return *function = &module->functions.emplace_back(name, module->kernels[name], module->life), SUCCESS;
}

Result cuLaunchKernel(Function* function, unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned threads, unsigned block_y,
                      unsigned block_z, unsigned shared_bytes, Stream* stream, void** parameters, void** extra) {
    ENTER;
    return stream->push(kernel_work({function, blocks, grid_y, grid_z, threads, block_y, block_z, shared_bytes, parameters, extra}));
}

Result cuGraphCreate(Graph** graph, unsigned) { ENTER; return *graph = new Graph, SUCCESS; }

Result cuGraphAddKernelNode(Node** node, Graph* graph, Node* const* dependencies, Size count, const Launch* launch) {
    ENTER;
    return add_node(node, *graph, dependencies, forgets_order(__func__) ? 0 : count, kernel_work(*launch));
}

Result cuGraphAddEmptyNode(Node** node, Graph* graph, Node* const* dependencies, Size count) {
    ENTER;
    return add_node(node, *graph, dependencies, forgets_order(__func__) ? 0 : count, [] {});
}

Result cuGraphInstantiateWithFlags(Graph** executable, Graph* graph, unsigned long long) { ENTER; return *executable = new Graph(*graph), SUCCESS; }
Result cuGraphUpload(Graph*, Stream*) { ENTER; return SUCCESS; }
Result cuGraphDestroy(Graph* graph) { ENTER; return delete graph, SUCCESS; }
Result cuGraphExecDestroy(Graph* graph) { ENTER; return delete graph, SUCCESS; }

Result cuGraphLaunch(Graph* graph, Stream* stream) {
    ENTER;
    calls["replayed nodes"] += graph->nodes.size();
    return graph->replay(*stream), SUCCESS;
}
}
