import numpy as np
import pytest

from diffusion_core import schedules

SAME = {
    "plain.txt": b"0.1\n0.2\n0.3\n",
    "windows.txt": b"\xef\xbb\xbf0.1\r\n0.2\r\n\r\n0.3",
    "powershell.txt": "0.1\r\n0.2\r\n0.3\r\n".encode("utf-16"),
    "savetxt.txt": b"# my betas\n1.0e-01\n2.0e-01\n3.0e-01\n",
    "row.txt": b"[0.1, 0.2, 0.3]",
    "spaces.txt": b"1  0.1\n2  0.2\n3  0.3",
    "german.csv": b"0,1\n0,2\n0,3\n",
    "excel.csv": b"sep=;\nMein Plan \xfc;;\n;;\nt;Beta ;note\n1;0,1;a\n2;0,2;\n3;0,3;\n;;\n",
    "pandas.csv": b",beta\n0,0.1\n1,0.2\n2,0.3\n",
    "quoted.csv": b'"t","beta"\n"0",""\n"1","0,1"\n"2","0,2"\n"3","0,3"\n',
    "tabs.tsv": b"step\tbetas\n1\t0.1\n2\t0.2\n3\t0.3\n",
    "list.json": b"[0.1, 0.2, 0.3]",
    "object.JSON": b'\xef\xbb\xbf{"betas": [0.1, 0.2, 0.3]}',
}
REFUSED = {
    "": "holds no betas",
    "0.1\n0.2x\n": "line 2: '0.2x' is not a number",
    "alpha_bar\n0.5\n0.4\n": "line 1.*header",
    "0.999\n0.9\n0.5\n": "like alphas",
    "0.1,0.2\n0.3,0.4\n": "several columns",
    "t,beta\n2,0.2\n1,0.1\n": "count up",
    "t,beta\n1,0,1\n2,0,2\n": "more cells",
    "t,beta\n1,0.1\n2,\n": "line 3",
    "0.1\n1.5\n": "step 2 has 1.5",
    "beta,log_snr,scaling\n0.3,2.2,preserving\n": "disagree",
}


@pytest.mark.parametrize("name", SAME)
def test_a_file_as_people_save_it(tmp_path, name):
    (tmp_path / name).write_bytes(SAME[name])
    assert schedules.from_file(tmp_path / name).betas.tolist() == pytest.approx([0.1, 0.2, 0.3])


@pytest.mark.parametrize("text", REFUSED)
def test_an_unclear_file_is_refused_with_its_name_and_the_cause(tmp_path, text):
    (tmp_path / "mine.csv").write_text(text)
    with pytest.raises(ValueError, match=f"mine.csv: .*{REFUSED[text]}"):
        schedules.from_file(tmp_path / "mine.csv")


def test_a_named_column_and_an_array(tmp_path):
    (tmp_path / "a.csv").write_text("x,rate\n0.5,0.1\n0.5,0.2\n")
    np.save(tmp_path / "a.npy", np.array([[0.1], [0.2]]))
    assert schedules.from_file(tmp_path / "a.csv", "rate") == schedules.from_file(
        tmp_path / "a.npy"
    )
