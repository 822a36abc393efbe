#include "workload/matrix_market.hpp"

#include <fmt/core.h>

namespace workload {
namespace {

struct Format {
  std::size_t width;  ///< the cells of an entry
  bool mirrored;      ///< only one triangle is stored
};

Format read_banner(const TableFile& file) {
  const Row& banner = file.row();
  if (banner.find({"array"})) {
    file.fail("Matrix Market's array format is dense, and has no edges; save it as coordinate");
  }
  const std::size_t width = banner.find({"pattern"})                     ? 2
                            : banner.find({"real", "double", "integer"}) ? 3
                            : banner.find({"complex"})                   ? 4
                                                                         : 0;
  const bool mirrored = banner.find({"symmetric", "skew-symmetric", "hermitian"}).has_value();
  if (!banner.find({"coordinate"}) || width == 0 ||
      mirrored == banner.find({"general"}).has_value()) {
    file.fail(
        "expected %%MatrixMarket matrix coordinate, then pattern, real, integer or complex, then "
        "general, symmetric, skew-symmetric or hermitian");
  }
  return {width, mirrored};
}

}  // namespace

// Any other line that starts with % is a comment, and so no row.
bool is_matrix_market_banner(const Row& row) {
  return row.line[row.line.find_first_not_of(" \t")] == '%';
}

EdgeList read_matrix_market(TableFile& file) {
  const Format format = read_banner(file);
  file.take_tabs_for_spaces();
  if (!file.next() || file.row().cells.size() != 3) {
    file.fail("expected Matrix Market's size line: rows, columns and entries");
  }
  const Row sizes = file.row();
  const std::int64_t rows = file.integer(0, "the number of rows", 1, kMaxNode + 1);
  const std::int64_t columns = file.integer(1, "the number of columns", 1, kMaxNode + 1);
  const std::int64_t declared = file.integer(2, "the number of entries", 1, kMaxEdges);
  if (format.mirrored && rows != columns) file.fail("a matrix with a symmetry must be square");

  EdgeList edges{.src_nodes = rows, .dst_nodes = columns};
  std::int64_t entries = 0;
  while (file.next()) {
    if (++entries > declared) {
      file.fail(fmt::format("line {} declares only {} entries", sizes.number, declared));
    }
    const std::int64_t row = file.integer(0, "the row", 1, rows) - 1;
    const std::int64_t column = file.integer(1, "the column", 1, columns) - 1;
    if (const std::size_t width = file.row().cells.size(); width != format.width) {
      file.fail(fmt::format("the line has {} cells, but by the banner an entry has {}", width,
                            format.width));
    }
    add_edge(edges, row, column, file);
    if (format.mirrored && row != column) add_edge(edges, column, row, file);
  }
  if (entries < declared) {
    file.fail(sizes, fmt::format("{} entries are declared, but {} follow", declared, entries));
  }
  return edges;
}

}  // namespace workload
