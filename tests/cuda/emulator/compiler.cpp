// Compiles a program's kernels for the CPU with g++. Each distinct kernel is compiled once, for all programs and processes.
//
// A library holds the kernels that were new in one program. Each kernel is named by a hash of its source, and a link of
// that name leads to its library.
#include <dlfcn.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <thread>
#include <vector>

#include "emulator.h"

namespace emulator {
namespace {

const std::string KERNEL_START = "\nKERNEL(";

std::mutex compiler_lock;
std::map<const Kernel*, std::string> programs;

std::string hash_of(const std::string& text) { return std::to_string(std::hash<std::string>{}(text)); }

std::string folder() {
    return mode == Mode::checked ? BUILD_FOLDER "/kernels/" : mode == Mode::quick ? BUILD_FOLDER "/quick-kernels/" : BUILD_FOLDER "/counted-kernels/";
}

std::string link_of(const std::string& symbol) { return folder() + symbol + ".so"; }

std::string options() {
    if (mode == Mode::quick) return "-O3 -DEMULATED_QUICKLY";
    // `sra` and `fre` would split a `Pack`'s access, and so hide its alignment.
    const std::string hooks = " -fno-tree-sra -fno-tree-fre -fsanitize=thread --param tsan-instrument-func-entry-exit=0";
    // The counter knows an instruction by its address, and `-Og` makes no copies of code.
    if (mode == Mode::counted) return "-Og -DEMULATED_WITH_COUNTS" + hooks;
    // A store of a braced list is split in any case, so the pointer's type is checked too.
    return "-O1 -fsanitize=alignment -fno-sanitize-recover=alignment" + hooks;
}

// With EMULATOR_PLANT set to "OLD=>NEW", changes a program's source, to show that a check can fail.
std::string with_planted_fault(std::string source, const std::string& plant) {
    const std::string old = plant.substr(0, plant.find("=>")), replacement = plant.substr(old.size() + 2);
    for (Size at = 0; (at = source.find(old, at)) != std::string::npos; at += replacement.size()) source.replace(at, old.size(), replacement);
    return source;
}

// Saves a program for NVIDIA's compiler to check, and gives its path.
std::string keep(const std::string& source) {
    const std::string path = (mode == Mode::counted ? folder() : BUILD_FOLDER "/programs/") + hash_of(source) + ".cu";
    if (std::filesystem::exists(path)) return path;
    const std::string draft = path + std::to_string(getpid());
    std::ofstream(draft) << source;
    std::filesystem::rename(draft, path);
    return path;
}

// What a kernel's meaning depends on, of the text before a program's first kernel.
std::string context_of(const std::string& kernel, const std::string& prelude) {
    const bool is_guarded = kernel.find("a_guard_failed") != std::string::npos;
    return is_guarded ? prelude : prelude.substr(0, prelude.find("DEVICE bool a_guard_failed"));
}

void build(const std::string& prelude, const std::map<std::string, std::string>& kernels) {
    std::string source = prelude;
    for (const auto& [symbol, text] : kernels) source += KERNEL_START + symbol + text + "\nDESCRIBE(" + symbol + ")\n";
    const std::string stem = folder() + hash_of(source) + "." + std::to_string(getpid());
    std::ofstream(stem + ".cpp") << source;
    // `-nostdlib` keeps the sanitizers' own libraries out, since the checker has their hooks.
    const std::string command = "g++ -std=c++20 -march=native " + options() +
                                " -pipe -fPIC -fno-plt -fno-gnu-unique -fno-strict-aliasing -ffp-contract=off -fno-math-errno "
                                "-fno-exceptions -fno-asynchronous-unwind-tables -fvisibility=hidden -shared -nostdlib '" +
                                stem + ".cpp' '" BUILD_FOLDER "/libcuda.so.1' -lm -o '" + stem + ".so'";
    if (std::system(command.c_str()) != 0) fault("g++ cannot compile " + stem + ".cpp");
    std::filesystem::remove(stem + ".cpp");
    // Another process may have made a link meanwhile, and its library serves as well.
    std::error_code ignored;
    for (const auto& [symbol, text] : kernels) std::filesystem::create_symlink(stem + ".so", link_of(symbol), ignored);
}

// Each core builds a library, unless there are too few kernels to repay the start of g++.
void build_on_every_core(const std::string& prelude, const std::map<std::string, std::string>& kernels) {
    std::vector<std::map<std::string, std::string>> shares(std::min<Size>(core_count(), (kernels.size() + 3) / 4));
    for (Size number = 0; const auto& kernel : kernels) shares[number++ % shares.size()].insert(kernel);
    std::vector<std::jthread> builders;
    for (const auto& share : shares) builders.emplace_back([&] { build(prelude, share); });
}

}  // namespace

std::map<std::string, const Kernel*> compile(const char* image) {
    // The first line ends with the architecture that the image is for.
    const std::string header(image, std::strchr(image, '\n'));
    std::string source = image + header.size() + 1;
    const std::lock_guard guard(compiler_lock);
    const char* plant = std::getenv("EMULATOR_PLANT");
    if (plant) source = with_planted_fault(source, plant);
    const std::string path = plant && mode != Mode::counted ? "" : keep(source);

    source.insert(0, "#define __CUDA_ARCH__ " + header.substr(header.rfind(' ') + 1) + "0\n#include \"" SOURCE_FOLDER "/device.h\"\n");
    const std::string prelude = source.substr(0, source.find(KERNEL_START));
    std::map<std::string, std::string> symbols, missing;
    for (Size start = prelude.size(); start < source.size();) {
        const Size name = start + KERNEL_START.size(), after_name = source.find(')', name);
        start = std::min(source.find(KERNEL_START, name), source.size());
        const std::string text = source.substr(after_name, start - after_name);
        const std::string symbol = "kernel_" + hash_of(context_of(text, prelude) + text);
        symbols[source.substr(name, after_name - name)] = symbol;
        if (!std::filesystem::exists(link_of(symbol))) missing[symbol] = text;
    }
    build_on_every_core(prelude, missing);

    std::map<std::string, const Kernel*> kernels;
    for (const auto& [name, symbol] : symbols) {
        void* library = dlopen(link_of(symbol).c_str(), RTLD_NOW);
        if (!library) fault(dlerror());
        kernels[name] = static_cast<const Kernel*>(dlsym(library, (symbol + "_described").c_str()));
        programs[kernels[name]] = path;
    }
    return kernels;
}

std::filesystem::path program_of(const Kernel& kernel) {
    const std::lock_guard guard(compiler_lock);
    return programs[&kernel];
}

}  // namespace emulator
