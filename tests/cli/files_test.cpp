// The readers of shape lists, edge lists and Matrix Market.
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/sandbox.hpp"
#include "workload/edge_list.hpp"
#include "workload/shape_list.hpp"

namespace {

using ky::test::contains;
using ky::test::Sandbox;
using Nodes = std::vector<std::int32_t>;

std::string utf16(const std::string& ascii) {
  std::string text = "\xFF\xFE";
  for (const char c : ascii) text += {c, '\0'};
  return text;
}

std::string repeat(const std::string& line, std::size_t times) {
  std::string text;
  for (std::size_t i = 0; i < times; ++i) text += line;
  return text;
}

template <class Read>
auto read_text(Read read, const std::string& text) {
  const Sandbox sandbox;
  sandbox.write("list", text);
  return read(sandbox.path("list"));
}

std::string shapes_in(const std::string& text) {
  const workload::ShapeList list = read_text(workload::read_shape_list, text);
  std::string names;
  for (const auto& shape : list.gemm) names += name_of(shape) + ";";
  for (const auto& shape : list.conv) names += name_of(shape) + ";";
  for (const auto& shape : list.lstm) names += name_of(shape) + ";";
  return names;
}

workload::EdgeList edges_in(const std::string& text) {
  return read_text(workload::read_edge_list, text);
}

}  // namespace

TEST_CASE("a shape list reads the same however it was saved") {
  const std::string text = GENERATE(
      as<std::string>(), "batch,m,n,k,trans_a,trans_b\n1,16,1760,32,0,1\n8,4,5,6,1,0\n",
      "\xEF\xBB\xBF"
      "batch,m,n,k,trans_a,trans_b\r\n1,16,1760,32,0,1\r\n8,4,5,6,1,0",
      "batch;m;n;k;trans_a;trans_b\r1;16;1760.0;32;0;1\r;;;;;\r8;4;5;6;1;0;\r",
      "Table 1\nbatch\tm\tn\tk\ttrans_a\ttrans_b\r\n1\t16\t1760\t32\t0\t1\r\n8\t4\t5\t6\t1\t0\r\n",
      "My model, 2nd try\n\n# sizes\nK, N, M, Batch, Trans B, Trans A, owner\n"
      "32, 1760, 16, 1, TRUE, FALSE, me  # the first layer\n6, 5, 4, 8, N, T\n",
      "\"name\",\"batch\",\"m\",\"n\",\"k\",\"transA\",\"transB\"\n"
      "\"a, \"\"b\"\"\",1,16.0,\"1760\",3.2e1,0,1\n,8,4,5,6,1,0\n",
      "first  1 16 1760 32 0 1\nsecond 8  4    5  6 1 0\n");
  CAPTURE(text);
  CHECK(shapes_in(text) == "16x1760x32 nt;8x4x5x6 tn;");
}

TEST_CASE("a shape list may leave columns out, and hold several kinds of shape") {
  CHECK(shapes_in("2,3,4\n") == "2x3x4 nn;");
  CHECK(shapes_in("name,m,n,k\na;b,2,3,\"4000\"\nTotal,2,3,4000\n") == "2x3x4000 nn;");
  CHECK(shapes_in("layer #1,2,3,4\nlayer #2,5,6,7\nSum,7,,11\n") == "2x3x4 nn;5x6x7 nn;");
  CHECK(shapes_in("m,n,k\n2,3,4\n\nh,w,c_in,c_out\n5,6,7,8\n") == "2x3x4 nn;1x5x6 7>8;");
  CHECK(shapes_in("n,h,w,c_in,c_out,stride\n2,5,6,7,8,2\n") == "2x5x6 7>8 /2;");
  CHECK(shapes_in("source,seq,batch,input,hidden\na,150,4,256,512\n") == "150x4 256>512;");
  CHECK(shapes_in("Hidden size;Input size;Steps;num_layers;bidirectional\n5;6;7;2;TRUE\n") ==
        "7x1 6>5 2 layers bidirectional;");
}

TEST_CASE("the benchmarks' shape lists are read whole") {
  const auto gemm = workload::read_shape_list(SHAPES_PATH "/gemm_shapes.csv").gemm;
  REQUIRE(gemm.size() == 40);
  CHECK(gemm.back().source == "salykova-square");
  CHECK(workload::read_shape_list(SHAPES_PATH "/conv1x1_shapes.csv").conv.size() == 16);
  CHECK(workload::read_shape_list(SHAPES_PATH "/lstm_shapes.csv").lstm.size() == 8);
}

TEST_CASE("an unreadable line of a shape list is named") {
  const auto fails = [](const std::string& text, const std::string& message) {
    CHECK_THROWS_WITH(shapes_in(text), contains(message));
  };
  fails("m,n,k\r\n\r\n1,2,3\r\n4,five,6\r\n", "line 4: n is 'five'");
  fails("m,n,k\n1,,3\n", "line 2: n is missing");
  fails("m,n,k\n1,2\n", "line 2: k is missing");
  fails("m,n,k\n0,2,3\n", "m is '0'; expected a whole number from 1");
  fails("m,n,k\n1,2.5,3\n", "n is '2.5'");
  fails("m,n,k\n1,2,99999999999999999999\n", "to 2147483647");
  fails("m,n,k\n1,1,024,3\n", "line 2: the line has 4 cells; expected 3");
  fails("m;n;k\n1;1.000;3\n", "reads two ways");
  fails("m,n,k\n1,\"1,024\",3\n", "n is '1,024'; expected a whole number");
  fails("m,n,k\n1,1.024,3\n", "n is '1.024'");
  fails("m,n,k,trans_a\n1,2,3,maybe\n", "trans_a is 'maybe'");
  fails("source,seq,batch,input,size\nlstm,150,1,256,256\n", "line 2: expected a header");
  fails("seq,input,hidden,layers\n1,2,3,2000\n", "layers is '2000'");
  fails("name,m,n,k\n\"two\nlines\",1,2,3\n", "a quoted cell must end on its own line");
  fails("# nothing\nm,n,k\n", "has no shapes");
  fails(std::string("PK\3\4\0\0", 6), "not a text file");
}

TEST_CASE("a bad row of a shape list is refused wherever it stands") {
  const std::string bad =
      GENERATE(as<std::string>(), "b,x,2,3\n", "b,1,?,3\n", "b,,2,3\n", "b,m1,n2,k3\n",
               "64x64x64\n", "b c,d,1,2,3\n", "sum,8,8,8\n", "#REF!,x,2,3\n", "m,1,n,2,k,3\n");
  const std::string header = "name,m,n,k\n", good = "a,1,2,3\n";
  CAPTURE(bad);
  CHECK_THROWS_WITH(shapes_in(bad + good), contains("line 1: "));
  CHECK_THROWS_WITH(shapes_in(header + bad + good), contains("line 2: "));
  CHECK_THROWS_WITH(shapes_in(good + bad + good), contains("line 2: "));
  CHECK_THROWS_WITH(shapes_in(header + good + bad), contains("line 3: "));
  CHECK_THROWS_WITH(shapes_in("b,x,2,3\n" + header + good), contains("line 1: m is 'x'"));
}

TEST_CASE("a shape list is held to its limits") {
  CHECK_NOTHROW(shapes_in(repeat("1,2,3\n", 10000)));
  CHECK_THROWS_WITH(shapes_in(repeat("1,2,3\n", 10001)), contains("limit of 10000 shapes"));
  CHECK_THROWS_WITH(shapes_in(std::string(70000, 'x')), contains("limit of 65536 bytes"));
  const std::string long_row = "1,2,3 #" + std::string(2040, '-') + "\n";
  CHECK_THROWS_WITH(shapes_in(repeat(long_row, 8200)), contains("limit of 16 MiB"));
}

TEST_CASE("an edge list reads the same however it was saved") {
  const std::string text = GENERATE(
      as<std::string>(), "0 1\n2 1\n1 4\n", "# Nodes: 5\n% more\n0\t1\r\n\r\n2\t1\r\n1\t4",
      "Citations\nSource,Target,Weight\n0,1,0.5\n2,1,1\n1,4,2\n", "dst;src\n1;0\n1;2\n4;1\n",
      ",src,dst\n0,0,1\n1,2,1\n2,1,4\n", "  0   1\n\t2 1\t\n1 4 // the last\n",
      "0.000000e+00 1.000000e+00\n2.000000e+00 1.000000e+00\n1.000000e+00 4.000000e+00\n",
      "0 1 {}\n2 1 {}\n1 4 {}\n", "0,1\n2,1\n1,4\nTotal,6\n", "My graph\n0 1\n2 1\n1 4\n",
      "The citations as exported in 2024\npaper,cited\n0,1\n2,1\n1,4\n",
      "Table 1\nsrc dst\n0 1\n2 1\n1 4\n", "Cora, cleaned\n0;1;0,5\n2;1;1\n1;4;2\n",
      "node_1,node_2\n0,1\n2,1\n1,4\n", "% Matrix Market has this too\n0 1 2\n2 1 2\n1 4 2\n");
  CAPTURE(text);
  const workload::EdgeList edges = edges_in(text);
  CHECK(edges.src == Nodes{0, 2, 1});
  CHECK(edges.dst == Nodes{1, 1, 4});
  CHECK(edges.src_nodes == 3);
  CHECK(edges.dst_nodes == 5);
}

TEST_CASE("an unreadable line of an edge list is named") {
  const auto fails = [](const std::string& text, const std::string& message) {
    CHECK_THROWS_WITH(edges_in(text), contains(message));
  };
  fails("0 1\nalice bob\n", "line 2: src is 'alice'");
  fails("n/a 1\n0 1\n", "line 1: src is 'n/a'");
  fails("0,1\n#N/A,1\n", "line 2: src is '#N/A'");
  fails("0 -1\n", "line 1: dst is '-1'");
  fails("0 1\n7\n", "line 2: dst is missing");
  fails(",1\n0,1\n", "line 1: src is missing");
  fails("0,1\n1,234,5\n", "line 2: the line has 3 cells, but the first edge has 2");
  fails("0 2147483647\n", "from 0 to 2147483646");
  fails("alice bob\n", "has no edges");
  fails("", "has no edges");
  fails("n0 7 1.0\nn1 8 1.0\n0 1 1.0\n", "line 1: src is 'n0'");
  fails("n0 n1\nn1 n2\n", "line 1: src is 'n0'");
  fails("alice bob\nbob carol\n0 1\n", "line 1: src is 'alice'");
  fails("Cora 2024\n0 1\n", "if the line is a title or a header, start it with #");
  fails("n0 7\nsrc dst\n0 1\n", "line 1: src is 'n0'");
  fails(",a,b\n0,5,6\n", "line 1: src is missing");
  fails("\"src\" \"dst\"\n\"1\" 5 6\n", "line 2: the line has more cells than the header");
}

TEST_CASE("a bad row of an edge list is refused wherever it stands") {
  const std::string bad = GENERATE(as<std::string>(), "n0 7 1.0\n", "n0 n1 1.0\n", "a b 1.0\n",
                                   "7 x 1.0\n", "n0 7\n", "7\n", "0->1\n", "(0, 1)\n",
                                   "nan nan nan\n", "sum 7 1.0\n", "from 0 to 1\n", "n0,7,1.0\n");
  const std::string good = "0 1 1.0\n";
  CAPTURE(bad);
  CHECK_THROWS_WITH(edges_in(bad + good), contains("line 1: "));
  CHECK_THROWS_WITH(edges_in("A graph\n\n" + bad + good), contains("line 3: "));
  CHECK_THROWS_WITH(edges_in(good + bad + good), contains("line 2: "));
  CHECK_THROWS_WITH(edges_in(good + good + bad), contains("line 3: "));
}

TEST_CASE("a line ending may straddle two blocks of a file") {
  CHECK_THROWS_WITH(edges_in(repeat("0 1\r\n", 20000) + "x 1"), contains("line 20001: "));
}

TEST_CASE("UTF-16 is refused with the way to convert it") {
  CHECK_THROWS_WITH(edges_in(utf16("0\t1\n")), contains("iconv -f UTF-16 -t UTF-8"));
  CHECK_THROWS_WITH(shapes_in(utf16("m,n,k\n1,2,3\n")), contains("iconv -f UTF-16 -t UTF-8"));
}

TEST_CASE("Matrix Market counts from 1 and keeps its declared size") {
  const std::string text = GENERATE(
      as<std::string>(), "%%MatrixMarket matrix coordinate pattern general\n4 7 3\n1 2\n3 2\n2 5\n",
      "%%matrixmarket MATRIX Coordinate Real General\r\n% 9 9 9\r\n\r\n  4 7\t3\r\n1 2\t.5\r\n3  2 "
      "-1e3\r\n2 5 0",
      "\xEF\xBB\xBF%MatrixMarket matrix coordinate integer general\n4 7 3\n1 2 9\n3 2 9\n2 5 9\n",
      "%%MatrixMarket matrix coordinate complex general\n4 7 3\n1 2 1 0\n3 2 1 0\n2 5 0 1\n");
  CAPTURE(text);
  const workload::EdgeList edges = edges_in(text);
  CHECK(edges.src == Nodes{0, 2, 1});
  CHECK(edges.dst == Nodes{1, 1, 4});
  CHECK(edges.src_nodes == 4);
  CHECK(edges.dst_nodes == 7);
}

TEST_CASE("a stored triangle is mirrored but for its diagonal") {
  const std::string symmetry = GENERATE("symmetric", "skew-symmetric", "Hermitian");
  const workload::EdgeList edges = edges_in("%%MatrixMarket matrix coordinate complex " + symmetry +
                                            "\n3 3 2\n2 2 0 0\n3 1 1 1\n");
  CHECK(edges.src == Nodes{1, 2, 0});
  CHECK(edges.dst == Nodes{1, 0, 2});
}

TEST_CASE("Matrix Market is held to its banner and its size line") {
  const auto fails = [](const std::string& text, const std::string& message) {
    CHECK_THROWS_WITH(edges_in("%%MatrixMarket matrix " + text), contains(message));
  };
  const std::string real = "coordinate real general\n";
  fails("array real general\n1 1\n5\n", "line 1: Matrix Market's array format");
  fails("coordinate real\n2 2 1\n1 1 1\n", "line 1: expected %%MatrixMarket");
  fails("coordinate octal general\n2 2 1\n1 1 1\n", "line 1: expected %%MatrixMarket");
  fails("coordinate real symmetric\n2 3 1\n1 1 1\n",
        "line 2: a matrix with a symmetry must be square");
  fails(real, "size line");
  fails(real + "2 2\n1 1 1\n", "line 2: expected Matrix Market's size line");
  fails(real + "2 2 2\n1 1 1\n", "line 2: 2 entries are declared, but 1 follow");
  fails(real + "2 2 1\n1 1 1\n2 2 1\n", "line 4: line 2 declares only 1 entries");
  fails(real + "2 3 1\n0 1 1\n", "line 3: the row is '0'; expected a whole number from 1 to 2");
  fails(real + "2 3 1\n1 4 1\n", "line 3: the column is '4'");
  fails(real + "2 3 1\n1 1\n", "line 3: the line has 2 cells");
  fails(real + "2 3 200000001\n", "to 200000000");
}

TEST_CASE("a size line without a banner does not become an edge") {
  CHECK_THROWS_WITH(edges_in("3 3 2\n1 2\n2 3\n"), contains("banner above it is missing"));
  CHECK_THROWS_WITH(edges_in("% a matrix\n3 4 2\n1 4 0.5\n2 3 1\n"),
                    contains("line 2: this may be a size line"));
  CHECK_THROWS_WITH(edges_in("3 4\n0 1\n1 2\n2 0\n0 2\n"), contains("line 1: this may be a size"));
  CHECK(edges_in("src dst weight\n3 4 2\n1 4 0.5\n2 3 1\n").src == Nodes{3, 1, 2});
}

TEST_CASE("a gzipped edge list is read, unless it is cut short") {
  const Sandbox sandbox;
  std::string text;
  for (int i = 0; i < 5000; ++i) text += std::to_string(i) + " " + std::to_string(i % 7) + "\n";
  sandbox.write("all", text);
  REQUIRE(sandbox.run("gzip all && head -c 3000 all.gz > cut.gz").status == 0);
  const workload::EdgeList edges = workload::read_edge_list(sandbox.path("all.gz"));
  CHECK(edges.src.size() == 5000);
  CHECK(edges.dst.back() == 4999 % 7);
  CHECK_THROWS_WITH(workload::read_edge_list(sandbox.path("cut.gz")),
                    contains("unexpected end of file"));
  REQUIRE(sandbox.run("cat all.gz all.gz > twice.gz && head -c -4 all.gz > cut.gz").status == 0);
  CHECK(workload::read_edge_list(sandbox.path("twice.gz")).src.size() == 10000);
  CHECK_THROWS_WITH(workload::read_edge_list(sandbox.path("cut.gz")),
                    contains("unexpected end of file"));
  REQUIRE(sandbox.run("echo 2 3 >> all.gz").status == 0);
  CHECK_THROWS_WITH(workload::read_edge_list(sandbox.path("all.gz")),
                    contains("other bytes follow it"));
  CHECK_THROWS_WITH(workload::read_edge_list(sandbox.path("none")), contains("No such file"));
  CHECK_THROWS_WITH(workload::read_edge_list(sandbox.path(".")), contains("directory"));
}
