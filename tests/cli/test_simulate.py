import pytest
from click.testing import CliRunner

from segre.cli import main
from segre.discrete import MarkovModel, gamma_rates
from segre.phylo import Tree, read_alignment

NEWICK = "((a:0.1,b:0.3):0.1,c:0.2,d:0.4);"
TREE, PI = Tree.from_newick(NEWICK), [0.1, 0.2, 0.3, 0.4]


@pytest.fixture
def simulate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(options="", newick=NEWICK):
        (tmp_path / "in.nwk").write_text(newick)
        return CliRunner().invoke(main, ["simulate", "in.nwk", *options.split()])

    return run


@pytest.mark.parametrize(
    ("options", "model"),
    [
        ("--gamma 0.5", MarkovModel.jc69(TREE, rates=gamma_rates(0.5))),
        ("--model K80 --kappa 3", MarkovModel.k80(TREE, 3)),
        ("--model k81 --exchangeabilities 5,2,1", MarkovModel.k81(TREE, 5, 2, 1)),
        ("--model hky --kappa 3 --frequencies 1,2,3,4", MarkovModel.hky(TREE, 3, PI)),
        (
            "--model gtr --exchangeabilities 1,2,3,4,5,6 --frequencies .1,.2,.3,.4",
            MarkovModel.gtr(TREE, range(1, 7), PI),
        ),
    ],
)
def test_the_file_holds_the_model_s_sample(simulate, options, model):
    result = simulate(f"{options} --sites 300 --seed 7 -o out.fasta")
    assert (result.exit_code, result.stdout) == (0, "")
    assert "4 sequences of 300 sites" in result.stderr
    written = read_alignment("out.fasta")
    assert written.names == TREE.leaves
    assert written.sequences() == ["".join("ACGT"[s] for s in row) for row in model.sample(300, 7)]


def test_the_seed_decides_the_output_and_threads_do_not(simulate):
    one = simulate("--sites 9000 --threads 1").stdout
    assert one == simulate("--sites 9000 --threads 3").stdout
    assert one != simulate("--sites 9000 --seed 1").stdout


def test_names_with_spaces_come_back(simulate):
    simulate("-o out.fasta", "('a b':1,a_b:1);")
    assert read_alignment("out.fasta").names == ("a b", "a_b")


@pytest.mark.parametrize(
    ("options", "newick", "status", "message"),
    [
        ("--model k80", NEWICK, 2, "needs --kappa"),
        ("--kappa 2", NEWICK, 2, "has no use for --kappa, which k80 and hky take"),
        ("--gamma nan", NEWICK, 2, "'nan' is not a positive number"),
        ("--model k81 --exchangeabilities 1,1,1,1,1,1", NEWICK, 2, "needs 3"),
        ("--sites 0", NEWICK, 2, "--sites"),
        (f"--sites {10**16}", NEWICK, 1, "is available"),
        ("", "((a,b),c,d);", 1, "in.nwk: the tree has no branch lengths"),
        ("", "(a:1,b)r;", 1, "in.nwk: the edge ('r', 'b') has no length"),
    ],
)
def test_a_failure_leaves_no_file(simulate, tmp_path, options, newick, status, message):
    result = simulate(f"{options} -o out.fasta", newick)
    assert result.exit_code == status
    assert message in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["in.nwk"]
