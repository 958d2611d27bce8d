// A stand-in for libcuda, with only the functions that tensor-core calls.
//
// It is as unhelpful as the rules allow: queued work runs only when something waits for it, new memory
// holds NaN, and freeing waits for nothing. It encodes our reading of those rules, and no more.
#include <dlfcn.h>
#include <unistd.h>

#include <cstring>
#include <deque>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "emulator.h"

using emulator::fault;
using emulator::Size;
using Address = std::uintptr_t;
using Work = std::function<void()>;
using Graph = std::vector<Work>;

enum Result { SUCCESS = 0, OUT_OF_MEMORY = 2, INVALID_DEVICE = 101, INVALID_IMAGE = 200, NOT_FOUND = 500 };

struct Stream {
    std::deque<Work> queue;
    Size finished = 0;
    Graph* capture = nullptr;

    Result push(Work work) {
        capture ? capture->push_back(std::move(work)) : queue.push_back(std::move(work));
        return SUCCESS;
    }

    Result run_until(Size count) {
        if (capture) fault("waiting for a stream that is being captured");
        for (; finished < count && !queue.empty(); finished++) {
            queue.front()();
            queue.pop_front();
        }
        return SUCCESS;
    }
};

struct Event {
    Stream* stream = nullptr;
    Size position = 0;
};

struct Function {
    std::string name;
    const emulator::Kernel* kernel;
};

struct Module {
    void* library;
    std::deque<Function> functions;
};

namespace {

using Allocations = std::map<Address, Size>;
constexpr Size DEVICE_BYTES = Size(4) << 30;

std::mutex driver_lock;
Allocations device_memory, pinned_memory;
// A context is the address of its GPU's element. The GPUs share one memory.
char contexts[8];
thread_local const char* current_context;
// For each thread, so that tests can run side by side.
thread_local std::map<std::string, long> calls;

// Each function that needs a context starts with this.
#define ENTER                                                                        \
    const std::lock_guard guard(driver_lock);                                        \
    if (!current_context) fault(std::string(__func__) + " with no current context"); \
    calls[__func__]++

Size left_in(const Allocations& allocations, Address address) {
    auto after = allocations.upper_bound(address);
    if (after == allocations.begin()) return 0;
    const auto [start, bytes] = *--after;
    return address < start + bytes ? start + bytes - address : 0;
}

Result allocate(Allocations& allocations, void* result, Size bytes) {
    if (bytes == 0) fault("an empty allocation");
    if (bytes > DEVICE_BYTES) return OUT_OF_MEMORY;
    void* memory = std::memset(std::aligned_alloc(256, (bytes + 255) / 256 * 256), 0xff, bytes);
    allocations[Address(memory)] = bytes;
    std::memcpy(result, &memory, sizeof memory);
    return SUCCESS;
}

Result release(Allocations& allocations, Address address) {
    if (!allocations.erase(address)) fault("freeing memory that is not allocated");
    std::free(reinterpret_cast<void*>(address));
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

// EMULATOR_GPUS sets it, for ranks that need one each.
int gpu_count() {
    const char* setting = std::getenv("EMULATOR_GPUS");
    return setting ? std::min<int>(std::atoi(setting), sizeof contexts) : 1;
}

// With EMULATOR_PLANT set to "OLD=>NEW", changes a program's source, to show that a check can fail.
std::string with_planted_fault(std::string source) {
    const char* setting = std::getenv("EMULATOR_PLANT");
    if (!setting) return source;
    const std::string plant = setting, old = plant.substr(0, plant.find("=>")), replacement = plant.substr(old.size() + 2);
    for (Size at = 0; (at = source.find(old, at)) != std::string::npos; at += replacement.size()) source.replace(at, old.size(), replacement);
    return source;
}

// Compiles a program, unless an earlier run has. Its source stays in the folder too, for real NVRTC to check.
std::string compiled(const std::string& source) {
    const std::string stem = BUILD_FOLDER + std::string(std::getenv("EMULATOR_PLANT") ? "/planted/" : "/programs/") + std::to_string(std::hash<std::string>{}(source));
    if (std::filesystem::exists(stem + ".so")) return stem + ".so";
    std::string descriptions;
    for (Size at = 0; (at = source.find("\nKERNEL(", at)) != std::string::npos; at++) {
        descriptions += "\nDESCRIBE" + source.substr(at + 7, source.find(')', at) - at - 6);
    }
    const std::string own = stem + "." + std::to_string(getpid());
    std::ofstream(stem + ".cu") << source;
    std::ofstream(own + ".cpp") << source << descriptions;
    // Two steps, so that the sanitizers' own libraries are not linked.
    const std::string command = "cd '" BUILD_FOLDER "' && g++ -std=c++20 -O${OPT_LEVEL:-1} -fPIC -fno-gnu-unique -fno-strict-aliasing -ffp-contract=off "
                                "-fsanitize=thread,alignment --param tsan-instrument-func-entry-exit=0 -include '" SOURCE_FOLDER "/device.h' -c '" +
                                own + ".cpp' -o '" + own + ".o' && g++ -shared '" + own + ".o' -L. -lcuda -o '" + own + "'";
    if (std::system(command.c_str()) != 0) fault("g++ cannot compile " + stem + ".cu");
    std::filesystem::rename(own, stem + ".so");
    for (const char* extension : {".cpp", ".o"}) std::filesystem::remove(own + extension);
    return stem + ".so";
}

}  // namespace

Size emulator::bytes_left(Address address) { return std::max(left_in(device_memory, address), left_in(pinned_memory, address)); }
int emulator::current_gpu() { ENTER; return current_context - contexts; }
void emulator::enqueue(void* stream, Work work) { ENTER; static_cast<Stream*>(stream)->push(std::move(work)); }

extern "C" {

// For tests: how often this thread has called a function, or how many bytes it has copied.
long standInCalls(const char* function) { return calls[function]; }

Result cuInit(unsigned) { return SUCCESS; }
Result cuDriverGetVersion(int* version) { return *version = 13000, SUCCESS; }
Result cuDeviceGetCount(int* count) { return *count = gpu_count(), SUCCESS; }
Result cuDeviceGet(int* device, int ordinal) { return *device = ordinal, ordinal < gpu_count() ? SUCCESS : INVALID_DEVICE; }
Result cuDeviceGetName(char* name, int length, int) { return std::strncpy(name, "emulator", length), SUCCESS; }
// Only the compute capability is asked for, whose major number is attribute 75.
Result cuDeviceGetAttribute(int* value, int attribute, int) { return *value = attribute == 75 ? 9 : 0, SUCCESS; }
Result cuDevicePrimaryCtxRetain(void** context, int device) { return *context = &contexts[device], SUCCESS; }
Result cuDevicePrimaryCtxRelease_v2(int) { return SUCCESS; }
Result cuCtxSetCurrent(void* context) { return current_context = static_cast<char*>(context), SUCCESS; }

Result cuMemAlloc_v2(Address* address, Size bytes) { ENTER; return allocate(device_memory, address, bytes); }
Result cuMemFree_v2(Address address) { ENTER; return release(device_memory, address); }
Result cuMemHostAlloc(void** pointer, Size bytes, unsigned) { ENTER; return allocate(pinned_memory, pointer, bytes); }
Result cuMemFreeHost(void* pointer) { ENTER; return release(pinned_memory, Address(pointer)); }
Result cuMemcpyHtoDAsync_v2(Address device, const void* host, Size bytes, Stream* stream) { ENTER; return copy(stream, device, Address(host), bytes, true); }
Result cuMemcpyDtoHAsync_v2(void* host, Address device, Size bytes, Stream* stream) { ENTER; return copy(stream, device, Address(host), bytes, false); }

Result cuMemsetD8Async(Address device, unsigned char value, Size bytes, Stream* stream) {
    ENTER;
    return stream->push([=] {
        if (left_in(device_memory, device) < bytes) fault("a fill outside the device's memory");
        std::memset(reinterpret_cast<void*>(device), value, bytes);
    });
}

Result cuStreamCreate(Stream** stream, unsigned) { ENTER; return *stream = new Stream, SUCCESS; }
Result cuStreamSynchronize(Stream* stream) { ENTER; return stream->run_until(-1); }
Result cuStreamDestroy_v2(Stream* stream) { ENTER; return stream->run_until(-1), delete stream, SUCCESS; }

Result cuEventCreate(Event** event, unsigned) { ENTER; return *event = new Event, SUCCESS; }
Result cuEventDestroy_v2(Event* event) { ENTER; return delete event, SUCCESS; }
Result cuEventSynchronize(Event* event) { ENTER; return event->stream ? event->stream->run_until(event->position) : SUCCESS; }

Result cuEventRecord(Event* event, Stream* stream) {
    ENTER;
    if (stream->capture) fault("an event in a capture, which is not modelled");
    return *event = {stream, stream->finished + stream->queue.size()}, SUCCESS;
}

// The stand-in NVRTC's "cubin" is the source itself.
Result cuModuleLoadData(Module** module, const char* image) {
    if (!std::string_view(image).starts_with("constexpr")) return INVALID_IMAGE;
    static std::mutex compiler_lock;
    const std::string library = (std::lock_guard(compiler_lock), compiled(with_planted_fault(image)));
    ENTER;
    *module = new Module{dlopen(library.c_str(), RTLD_NOW), {}};
    if (!(*module)->library) fault(dlerror());
    return SUCCESS;
}

Result cuModuleUnload(Module* module) { ENTER; return dlclose(module->library), delete module, SUCCESS; }

Result cuModuleGetFunction(Function** function, Module* module, const char* name) {
    ENTER;
    const auto kernel = static_cast<const emulator::Kernel*>(dlsym(module->library, (name + std::string("_described")).c_str()));
    if (!kernel) return NOT_FOUND;
    return *function = &module->functions.emplace_back(name, kernel), SUCCESS;
}

Result cuLaunchKernel(Function* function, unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned threads, unsigned block_y,
                      unsigned block_z, unsigned shared_bytes, Stream* stream, void** parameters, void** extra) {
    ENTER;
    if (blocks == 0 || blocks > 0x7fffffff) fault("a grid of " + std::to_string(blocks) + " blocks");
    if (grid_y * grid_z * block_y * block_z != 1 || shared_bytes || extra) fault("a launch that is not modelled");
    std::vector<std::vector<char>> values;
    Size total = 0;
    for (Size number = 0; number < function->kernel->parameter_count; number++) {
        const auto start = static_cast<char*>(parameters[number]);
        total += values.emplace_back(start, start + function->kernel->parameter_bytes[number]).size();
    }
    if (total > 4096) fault("more than 4096 bytes of parameters");
    return stream->push([=]() mutable {
        std::vector<void*> pointers;
        for (auto& value : values) pointers.push_back(value.data());
        emulator::run(function->name, *function->kernel, pointers.data(), blocks, threads);
    });
}

Result cuStreamBeginCapture_v2(Stream* stream, int) {
    ENTER;
    if (!stream || stream->capture) fault("a capture of the default stream, or inside another");
    return stream->capture = new Graph, SUCCESS;
}

Result cuStreamEndCapture(Stream* stream, Graph** graph) { ENTER; return *graph = std::exchange(stream->capture, nullptr), SUCCESS; }
Result cuGraphInstantiateWithFlags(Graph** executable, Graph* graph, unsigned long long) { ENTER; return *executable = new Graph(*graph), SUCCESS; }
Result cuGraphUpload(Graph*, Stream*) { ENTER; return SUCCESS; }
Result cuGraphDestroy(Graph* graph) { ENTER; return delete graph, SUCCESS; }
Result cuGraphExecDestroy(Graph* graph) { ENTER; return delete graph, SUCCESS; }

Result cuGraphLaunch(Graph* graph, Stream* stream) {
    ENTER;
    for (const Work& work : *graph) stream->push(work);
    return SUCCESS;
}
}
