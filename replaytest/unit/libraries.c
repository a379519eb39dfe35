/* Tests the parsing of MPI version strings and the rewriting of PMI node maps. */
#include "unit.h"

#include "common/identity.h"
#include "shim/ch4/ch4.h"

static void test_parse_mpi_version(void **state)
{
    static const struct {
        const char *version, *name;
        enum mpi_family family;
        unsigned fabrics;
    } cases[] = {
        {"MPICH Version:\t4.3.2\nMPICH Device:\tch4:ucx ofi\nconfigure: --with-ch3", "MPICH 4.3.2",
         FAMILY_MPICH, 1 << FABRIC_UCX | 1 << FABRIC_OFI},
        {"MPICH Version:\t4.2.1\nMPICH Device:\tch3:nemesis\n", "MPICH 4.2.1", FAMILY_MPICH,
         1 << FABRIC_TCP},
        {"Open MPI v5.0.11, package: x", "Open MPI 5.0.11", FAMILY_OPEN_MPI, 1 << FABRIC_TCP},
        {"MVAPICH2 Version      :\t2.3.7\nMVAPICH2 Device       :\tch3:nemesis\n", "MVAPICH2 2.3.7",
         FAMILY_MPICH, 1 << FABRIC_TCP},
        {"MPI VERSION    : CRAY MPICH version 8.1.22.12 (ANL base 3.4a2)\n", "Cray MPICH 8.1.22.12",
         FAMILY_MPICH, 0},
        {"", "an unknown MPI", FAMILY_UNKNOWN, 0},
    };

    (void)state;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct mpi_identity mpi = parse_mpi_version(cases[i].version);

        assert_string_equal(mpi.name, cases[i].name);
        assert_int_equal(mpi.family, cases[i].family);
        assert_int_equal(mpi.fabrics, cases[i].fabrics);
        assert_false(mpi.needs_rdma);
    }
    assert_true(
        parse_mpi_version("MVAPICH2 Version : 2.3\nMVAPICH2 Device : ch3:mrail").needs_rdma);
}

static void test_flatten_node_map(void **state)
{
    char pmi1_reply[128] = "cmd=get_result rc=0 value=(vector,(0,1,3),(1,1,9)) found=1\n";
    char pmi2_reply[128] = "30    cmd=x;value=(vector,(0,1,12));";
    char unrelated_reply[128] = "cmd=get_result rc=0 value=abc\n";

    (void)state;
    pmi_flatten_reply(pmi1_reply, sizeof pmi1_reply, 12);
    assert_string_equal(pmi1_reply, "cmd=get_result rc=0 value=(vector,(0,12,1)) found=1\n");
    pmi_flatten_reply(pmi2_reply, sizeof pmi2_reply, 120);
    assert_string_equal(pmi2_reply, "31    cmd=x;value=(vector,(0,120,1));");
    pmi_flatten_reply(unrelated_reply, sizeof unrelated_reply, 12);
    assert_string_equal(unrelated_reply, "cmd=get_result rc=0 value=abc\n");
}

RUN_TESTS(cmocka_unit_test(test_parse_mpi_version), cmocka_unit_test(test_flatten_node_map))
