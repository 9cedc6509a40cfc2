# Sourced by the other scripts. Sets $root and $env, and builds the environments where their pins have changed.
# Progress goes to standard error, so that a first `--json` still prints only JSON.

root="$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")"
env="$root/.env"
pins="$root/scripts/pins"
export PYTHONNOUSERSITE=1

log_progress() { echo "set-up: $*" >&2; }

conda="$(command -v micromamba || command -v mamba || command -v conda || true)"
create_conda_environment() { "$conda" create --yes --prefix "$1" --override-channels --channel conda-forge "${@:2}"; }
install_packages() { "$env/bin/uv" pip install --system-certs --no-cache --python "$1/bin/python" "${@:2}"; }

build_environments() {
    local python="python$(<"$root/.python-version")"
    rm -rf "$env" "$env-sdk"
    if [[ -n "$conda" ]]; then
        log_progress "1/4 Python and Gazebo, from conda-forge"
        create_conda_environment "$env" --file "$pins/conda.txt"
        rm "$env/share/gz/protos/gz-msgs11.gz_desc"  # from gz-transport14; Gazebo would log an error for each type in it
        create_conda_environment "$env-sdk" python=3.12
    else
        log_progress "1/4 a plain venv. Gazebo is left out: put micromamba, mamba or conda on the PATH and delete $env to get it"
        if ! "$python" -m venv "$env"; then
            log_progress "the pinned versions need $python: install it or micromamba, or use pip as docs/install.md shows"
            exit 2
        fi
        python3.12 -m venv --without-pip "$env-sdk" || log_progress "the go1 and franka drivers are left out: their SDKs need python3.12"
    fi
    log_progress "2/4 PyTorch, MuJoCo and ROS 2, from PyPI"
    "$env/bin/python" -m pip install --disable-pip-version-check --root-user-action=ignore "$(grep '^uv==' "$pins/pip.txt")"
    install_packages "$env" --no-deps --requirement "$pins/pip.txt"
    install_packages "$env" --target "$env/numpy-types" --requirement "$pins/types.txt"
    log_progress "3/4 jointloop"
    install_packages "$env" --no-deps --no-build-isolation --editable "$root"
    if [[ -d "$env-sdk" ]]; then
        log_progress "4/4 the robots' SDKs, which need an older Python"
        install_packages "$env-sdk" --no-deps --requirement "$pins/sdk.txt"
        install_packages "$env-sdk" --constraint <(grep -v '^numpy==' "$pins/pip.txt") --editable "$root[ros]" --compile-bytecode
    fi
    # Half of all the source is in parts that we never import. A file that fails here is one of those too.
    local unused_paths='/(tests?|testing/_internal|_inductor|sympy|ray/(rllib|data|serve)|pip|mypyc?|onnxscript|networkx)/'
    "$env/bin/python" -W ignore -m compileall -qq -j 0 -x "$unused_paths" "$env"/lib/python3.??/site-packages || true
}

expected_digest="$( { echo "$root"; cat "$pins"/*.txt; } | sha256sum)"
is_up_to_date() { [[ -f "$env/jointloop-pins" && "$(<"$env/jointloop-pins")" == "$expected_digest" ]]; }

if ! is_up_to_date; then
    if [[ "$(uname -sm)" != "Linux x86_64" ]]; then
        log_progress "these scripts need x86-64 Linux; docs/install.md shows the other ways"
        exit 2
    fi
    {
        flock 9
        if ! is_up_to_date; then
            build_environments >&2
            echo "$expected_digest" >"$env/jointloop-pins"
        fi
    } 9>"$env.lock"
fi

# A sourced ROS installation belongs to another Python than this environment's.
unset PYTHONPATH PYTHONHOME AMENT_PREFIX_PATH
export PATH="$env/bin:$PATH"
if [[ -d "$env-sdk" ]]; then
    export JOINTLOOP_SDK_PYTHON="${JOINTLOOP_SDK_PYTHON:-$env-sdk/bin/python}"
fi
