from command_cases import assert_case_passes, parametrize_cases


@parametrize_cases
def test_case_produces_expected_result(case, tmp_path, monkeypatch):
    assert_case_passes(case, tmp_path, monkeypatch, {})
