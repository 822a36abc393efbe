#include "registry/plugin.hpp"

#include <dlfcn.h>

#include <array>
#include <cerrno>
#include <cfenv>
#include <random>
#include <unordered_set>
#include <vector>  // Boost.DLL 1.74 forgets it

#define BOOST_DLL_USE_STD_FS
#include <boost/dll/shared_library.hpp>

#include "base/error.hpp"
#include "base/system.hpp"
#include "registry/elf_file.hpp"
#include "registry/libraries.hpp"
#include "registry/registry.hpp"
#include "runtime/cpu.hpp"
#include "runtime/fork.hpp"
#include "runtime/memory.hpp"

namespace ky::core {
namespace {

template <std::size_t Size>
std::string field_text(const char (&field)[Size]) {  // NOLINT(*-c-arrays): the ABI's own type
  return {field, strnlen(field, Size)};
}

std::string unmet(const std::string& needs) {
  const auto missing = this_cpu().lacks(needs);
  return missing.empty() ? "" : text("needs {}, which this CPU lacks", join(missing, ", "));
}

ky_manifest read_manifest(std::string_view bytes) {
  ky_manifest manifest{};
  std::memcpy(&manifest, bytes.data(), std::min(bytes.size(), sizeof manifest));
  demand(manifest.abi <= KY_PLUGIN_ABI, "needs plugin ABI {}, and kernelyard {} has ABI {}",
         manifest.abi, ky_version(), KY_PLUGIN_ABI);
  demand(manifest.abi != 0 && bytes.size() >= sizeof manifest, "has a damaged manifest");
  return manifest;
}

/// The loader's own words, out of Boost's "load() failed (dlerror ...: WORDS): an unrelated errno".
std::string_view loader_message(std::string_view message) {
  const std::size_t start = message.find(": ", message.find("(dlerror"));
  if (start == std::string_view::npos) return message;
  message.remove_prefix(start + 2);
  return message.substr(0, message.rfind("): "));
}

/// Throws std::system_error if the loader refuses the file.
const ky_plugin* open_library(const std::filesystem::path& path) {
  namespace mode = boost::dll::load_mode;
  const ForkDelay delay;
  // A library built with -ffast-math turns on flush-to-zero as it loads.
  std::fenv_t callers{};
  std::fegetenv(&callers);
  // When one of its allocations fails, glibc may give any reason, so only a second refusal counts.
  std::error_code refused;
  boost::dll::shared_library library(path, refused, mode::rtld_now | mode::rtld_local);
  if (refused) library.load(path, mode::rtld_now | mode::rtld_local);
  std::fesetenv(&callers);
  demand(library.has("ky_plugin_entry"), "does not export ky_plugin_entry");
  const auto& entry = library.get<decltype(ky_plugin_entry)>("ky_plugin_entry");
  {
    // Never unloaded: its kernels may be running until the process ends.
    const auto lock = lock_state();
    static auto& libraries = *new std::vector<boost::dll::shared_library>;
    if (std::find(libraries.begin(), libraries.end(), library) == libraries.end()) {
      libraries.push_back(std::move(library));
    }
  }
  return entry();
}

/// A plugin that has just failed to load for lack of memory is not to blame, and a context without
/// it would be slow for good. The loader doesn't say why a file can't be mapped, so that is tried.
void throw_if_memory_ran_out(const std::filesystem::path& path) {
  if (errno == ENOMEM) throw std::bad_alloc();
  std::error_code error;
  const std::uintmax_t bytes = std::filesystem::file_size(path, error);
  if (!error) unmap_guarded(map_guarded(bytes + (1 << 20)));
}

/// Code that was made at run time may differ in each process, so it gets a build of its own.
std::string build_of(const std::vector<Kernel>& kernels) {
  std::string builds;
  for (const Kernel& kernel : kernels) {
    Dl_info info{};
    link_map* file = nullptr;
    if (dladdr1(reinterpret_cast<void*>(kernel.run), &info, reinterpret_cast<void**>(&file),
                RTLD_DL_LINKMAP) == 0) {
      return text("{:x}{:x}", std::random_device()(), std::random_device()());
    }
    builds += ElfFile::build_of(*file->l_name != '\0' ? file->l_name : "/proc/self/exe");
  }
  return fingerprint(builds);
}

std::vector<Kernel> list_kernels(const ky_plugin& table, const Plugin& plugin) {
  std::vector<Kernel> kernels;
  std::unordered_set<std::string_view> names;
  kernels.reserve(plugin.operations.size());
  for (const Description& op : plugin.operations) {
    names.insert(op.reference_kernel.name);
    kernels.push_back({op.reference_kernel, &op.reference_kernel, &plugin, true});
  }
  for (std::size_t i = 0; i < table.kernel_count; ++i) {
    const ky_kernel* origin = (&required(table.kernels, "ky_plugin.kernels"))[i];
    Kernel kernel{read_struct(&required(origin, "a kernel"), "ky_kernel"), origin, &plugin};
    const std::string name = kernel.name != nullptr ? kernel.name : "";
    check_name(name, "kernel");
    demand(kernel.op != nullptr && kernel.run != nullptr, "has a kernel, {}, without `op` or `run`",
           name);
    demand(!plugin.lacks_own(kernel.op), "has a kernel, {}, for {}, which it does not bring", name,
           kernel.op);
    if (kernel.packing != nullptr) {
      const ky_packing packing = read_struct(kernel.packing, "ky_packing");
      demand(packing.bytes != nullptr && packing.pack != nullptr,
             "has a kernel, {}, whose packing lacks `bytes` or `pack`", name);
    }
    demand(names.insert(kernel.name).second, "has two kernels named {}", name);
    kernel.unmet_needs = unmet(kernel.needs != nullptr ? kernel.needs : "");
    kernels.push_back(std::move(kernel));
  }
  return kernels;
}

}  // namespace

Plugin::Plugin(std::filesystem::path file) : name(file.stem()), path(std::move(file)) {
  try {
    const ElfFile elf(path);
    const auto section = elf.section(KY_MANIFEST_SECTION);
    demand(section.has_value(), "has no manifest; a plugin declares one with KY_MANIFEST");
    build = elf.build();
    inspect(read_manifest(*section));
  } catch (const Failure& failure) {
    reject(failure.what());
  }
}

Plugin::Plugin(const ky_plugin& table) : in_memory(&table) {
  try {
    const ky_manifest& manifest =
        required(read_struct(&table, "ky_plugin").manifest, "ky_plugin.manifest");
    const std::size_t size = std::min<std::size_t>(manifest.size, sizeof manifest);
    inspect(read_manifest({reinterpret_cast<const char*>(&manifest), size}));
  } catch (const Failure& failure) {
    reject(failure.what());
  }
}

void Plugin::inspect(const ky_manifest& manifest) {
  check_name(field_text(manifest.name), "plugin");
  name = field_text(manifest.name);
  device = field_text(manifest.device);
  if (!device.empty()) check_name(device, "device");
  const std::string needs = field_text(manifest.needs);
  if (needs.starts_with('$')) {
    variable = needs.substr(1);
    if (!environment(variable.c_str())) rule_out(text("is off unless {} is set", variable));
  } else if (std::string why = unmet(needs); !why.empty()) {
    rule_out(std::move(why));
  }
}

std::unique_ptr<Plugin> Plugin::again() const {
  auto fresh =
      in_memory != nullptr ? std::make_unique<Plugin>(*in_memory) : std::make_unique<Plugin>(path);
  fresh->installed = installed;
  fresh->examined_builds = examined_builds;
  return fresh;
}

void Plugin::note_libraries() {
  std::vector<std::string> own = libraries_linked_by(path);
  const auto is_shared = [](const std::string& file) { return contains(core_libraries(), file); };
  is_self_contained = std::all_of(own.begin(), own.end(), is_shared) && !may_open_libraries(path);
  // Each conda environment has a C++ runtime of its own, and no kernel's arithmetic is in there.
  std::erase_if(own, is_cpp_runtime);
  if (!installed || !is_self_contained) linked_builds = builds_of(own);
}

void Plugin::note_wrapped_library(const ky_plugin& table) {
  wrapped_file = table.wrapped_file;
  wrapped_version = table.wrapped_version != nullptr ? table.wrapped_version : "";
  std::vector<std::string> files = libraries_linked_by(wrapped_file);
  std::erase_if(files, is_cpp_runtime);
  files.push_back(wrapped_file);
  linked_builds += fingerprint(builds_of(files) + wrapped_version);
}

const Description* Plugin::find(std::string_view op) const {
  const auto found = std::find_if(operations.begin(), operations.end(),
                                  [&](const Description& own) { return op == own.name; });
  return found != operations.end() ? &*found : nullptr;
}

void Plugin::list_operations(const ky_plugin& table) {
  for (std::size_t i = 0; i < table.op_count; ++i) {
    const ky_op* given = (&required(table.ops, "ky_plugin.ops"))[i];
    const Description op(read_struct(&required(given, "an operation"), "ky_op"), this);
    op.check(name);
    demand(find(op.name) == nullptr, "has two operations named {}", op.name);
    demand(device.empty(),
           "is for a device; bring {} in a plugin for the CPU, where its reference runs", op.name);
    operations.push_back(op);
  }
}

void Plugin::load() {
  try {
    errno = 0;
    const ky_plugin* entry = in_memory != nullptr ? in_memory : open_library(path);
    const ky_plugin table = read_struct(&required(entry, "ky_plugin_entry's result"), "ky_plugin");
    may_load_later = table.error != nullptr;
    if (may_load_later) throw_if_memory_ran_out(path);
    if (may_load_later) return reject(*table.error != '\0' ? table.error : "refuses to load");
    list_operations(table);
    kernels = list_kernels(table, *this);
    if (in_memory != nullptr) build = build_of(kernels);
    if (in_memory == nullptr) note_libraries();
    if (table.wrapped_file != nullptr) note_wrapped_library(table);
    if (installed) peak = table.peak;
    own_driver = table.driver;
    if (own_driver != nullptr) {
      demand(!device.empty(), "has a driver, but its manifest names no device");
      Driver::read(own_driver);
    }
    status = Status::loaded;
    if (!device.empty()) leave_idle();
  } catch (const Failure& failure) {
    reject(failure.what());
  } catch (const std::runtime_error& error) {
    throw_if_memory_ran_out(path);
    may_load_later = true;
    reject(text("cannot be loaded: {}", loader_message(error.what())));
  }
}

void Plugin::leave_idle() {
  status = Status::idle;
  reason = text("starts when data is put on a {} device, `plugins` names {}, or `offload` is on",
                device, name);
}

void Plugin::attach(const Driver& started) {
  if (started.devices().empty()) return rule_out(started.trouble());
  if (own_driver == nullptr && started.calls.run_guest == nullptr) {
    return rule_out(text("has no driver, and that of {} takes no guests", device));
  }
  driver = &started;
  status = Status::loaded;
  reason.clear();
}

void Plugin::rule_out(std::string why) {
  reject(std::move(why));
  status = Status::unavailable;
}

void Plugin::reject(std::string why) {
  status = Status::rejected;
  reason = std::move(why);
  kernels.clear();
  operations.clear();
}

const char* status_name(Plugin::Status status) {
  constexpr std::array names{"idle", "idle", "loaded", "unavailable", "rejected"};
  return names.at(static_cast<std::size_t>(status));
}

}  // namespace ky::core
