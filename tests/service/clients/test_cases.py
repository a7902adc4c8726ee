from command_cases import assert_case_passes, parametrize_cases


@parametrize_cases
def test_case_gives_expected_result_over_http(case, tmp_path, monkeypatch, remote_environment):
    assert_case_passes(case, tmp_path, monkeypatch, remote_environment)
