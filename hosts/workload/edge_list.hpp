// A graph's edges, as `src dst` on each line or in Matrix Market. docs/cli.md describes both.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace workload {

inline constexpr std::size_t kMaxEdges = 200'000'000;
inline constexpr std::int64_t kMaxNode = INT32_MAX - 1;
inline constexpr std::int64_t kMaxEdgeListMib = 4096;

struct EdgeList {
  std::vector<std::int32_t> src, dst;
  std::int64_t src_nodes = 0, dst_nodes = 0;  ///< each column's numbers are below these
};

class TableFile;

/// Fails at the file's current line if the list is full.
void add_edge(EdgeList& edges, std::int64_t src, std::int64_t dst, const TableFile& file);

/// Throws an InputError for a line that it can't read, and for a file without edges.
EdgeList read_edge_list(const std::string& path);

}  // namespace workload
