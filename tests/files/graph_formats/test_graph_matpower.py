import pytest

from mcbench.errors import InputError
from mcbench.files.graphs import read_graph_file

TABLES = """
mpc.bus = [1 3 0 0; 2 1 0 12/sqrt(3); 7 1 0 0];  % it's 50% of "all"
mpc.branch = [
    1 2 0 0 0 0 0 0 0 0 1;
    2 7 0 0 0 0 0 0 0 0 1;
    1 7 0 0 0 0 0 0 0 0 0;
];
mpc.dcline = [1 7 0 0];
"""
CASE = "function mpc = tiny\nmpc.version = '2';" + TABLES


def edges(tmp_path, text):
    path = tmp_path / "case.m"
    path.write_bytes(text.encode("cp1252"))
    return read_graph_file(path).edges.tolist()


@pytest.mark.parametrize(
    "code",
    [
        "% Réseau: mpc.branch(1, 11) = 0;",
        "%{\n%{\n%}\nmpc.branch(1, 11) = 0;\n%}",
        "mpc.note = 'mpc.branch(1, 11) = 0; it''s é';",
        "mpc.bus_name = {'a % [';\n'b'};",
        "define_constants\nmpc.bus(:, [PD, QD]) = mpc.bus(:, [PD, QD]) / 1e3;",
        "mpc.bus(mpc.bus(:, 1) == 2, VMAX) = 1.1; mpc.bus(:, 12:13) = 1;",
        "mpc.branch(:, BR_R : BR_B) = 0; mpc.branch(end, [ANGMIN ANGMAX 10]) = 0;",
        "[F_BUS, T_BUS, R, ...\n X] = idx_brch; mpc.branch(:, X) = 1;",
        "c = idx_dcline; mpc.dcline(1, c.PF) = 5; mpc.dcline(1, 11) = 5;",
        "if x >= 1\n k = find(mpc.branch(:, 11) ~= 0); mpc.gen(k, 8) = 0;\nelse\n disp('x')\nend",
        "other.bus = 1; bus = 2; mpc.reserves.bus = [1];",
        "mpc = toggle_dcline(mpc, 'on');\nreturn;\nend",
    ],
)
def test_code_that_leaves_the_graph_alone_is_passed_over(tmp_path, code):
    assert edges(tmp_path, CASE + code) == [[0, 1], [1, 2]]


@pytest.mark.parametrize(
    "code",
    [
        "mpc.branch(mpc.branch(:,1) == 4, 11) = 0;",
        "disp('100%'); mpc.branch(1, 11) = 0;",
        'x = "100%"; mpc.branch(1, 11) = 0;',
        "x = y'; mpc.branch(1, 11) = 0; x = y';",
        "x = 'to be ...'; mpc.branch(1, 11) = 0;",
        "mpc.branch(1, ...\n BR_STATUS) = 0;",
        "mpc.branch(1, :) = [];",
        "mpc.branch(:, BR_R) = [];",
        "mpc.branch(3) = 7;",
        "mpc.branch(1, 10:11) = 0;",
        "mpc.branch(1, 3 + 8) = 0;",
        "mpc.branch(1, [3 end]) = 0;",
        "mpc.branch(1, max(3, 11)) = 0;",
        "mpc.branch(1, ZONE) = 0;",
        "mpc.branch(1, 11) *= 0;",
        "mpc.branch(1, 11)--;",
        "mpc.bus(1, BUS_TYPE) = NONE;",
        "mpc.dcline(1, 3) = 1;",
        "mpc.dcline(1, PD) = 1;",
        "c = idx_dcline; mpc.dcline(1, c.BR_STATUS) = 1;",
        "BR_R = 11; mpc.branch(1, BR_R) = 0;",
        "[F_BUS, BR_R] = idx_brch; mpc.branch(1, BR_R) = 7;",
        "for TAP = 10:11, mpc.branch(1, TAP) = 0; end",
        "for k = 1:2 mpc.branch(k, 11) = 0; end",
        "if x mpc.branch(1, 11) = 0; end",
        "[mpc.branch, x] = cut(mpc.branch);",
        "mpc.branch = mpc.branch(1, :);",
        "mpc.('branch')(1, 11) = 0;",
        "mpc(1).branch(1, 11) = 0;",
        "mpc = apply_changes(1, mpc, table);",
        "eval('mpc.branch(1, 11) = 0;');",
        "x = evalc('mpc.branch(1, 11) = 0;');",
        "mpc = struct();",
        "mpc.dcline = [1 7 1 0];",
        "mpc.branch.status = 0;",
        "outages",
        "load other.mat",
    ],
)
def test_code_that_may_change_the_graph_is_refused(tmp_path, code):
    with pytest.raises(InputError, match=r"may change the buses or branches.*savecase"):
        edges(tmp_path, CASE + code)


@pytest.mark.parametrize(
    "text",
    [
        CASE.replace("0;\n];", "0;\n]';"),
        CASE.replace("mpc.dcline", "if x\nmpc.dcline") + "end",
        CASE.replace("mpc.dcline", "if x, return, end\nmpc.dcline"),
        CASE.replace("function mpc", "function changed") + "changed = cut(mpc);",
        CASE.replace("mpc.dcline", "function unused\nmpc.dcline"),
        CASE.replace("mpc.dcline =", "mpc.dcline +="),
        CASE.replace("2 7 0", "2 7.5 0"),
        CASE.replace("2 7 0", "2 7"),
        CASE[:-30],
    ],
)
def test_tables_that_may_not_be_the_result_are_refused(tmp_path, text):
    with pytest.raises(InputError):
        edges(tmp_path, text)


def test_scripts_and_version_1_are_read(tmp_path):
    old = "function [baseMVA, bus, gen, branch] = tiny" + TABLES.replace("mpc.", "")
    empty = "mpc = struct();" + TABLES.replace("[1 7 0 0]", "[]")
    for text in (TABLES, old, empty, CASE.replace("mpc", "s")):
        assert edges(tmp_path, text) == [[0, 1], [1, 2]]
    with pytest.raises(InputError, match="may change"):
        edges(tmp_path, old + "branch(1, 11) = 0;")
