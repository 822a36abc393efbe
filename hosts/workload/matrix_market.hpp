// Sparse matrices in NIST's Matrix Market format, as graphs: an entry is an edge from its row to
// its column.
#pragma once

#include "workload/edge_list.hpp"
#include "workload/table_file.hpp"

namespace workload {

bool is_matrix_market_banner(const Row& row);

/// For a file that is at its banner.
EdgeList read_matrix_market(TableFile& file);

}  // namespace workload
