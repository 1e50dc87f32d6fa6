# shellcheck shell=bash disable=SC2034
# Sourced by the checks beside it: a scratch folder outside the checkout, and MiniLM with its expected result.
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
root=$(cd "$here/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export JITNEY_CACHE_DIR=$work/cache

"${JITNEY_VENV:-$root/build/venv}/bin/python" "$here/minilm.py" >"$work/minilm"
{ read -r model; read -r vocabulary; read -r expected; } <"$work/minilm"

# Runs the example with the command in the arguments, and checks which document comes first.
search_for_bread() {
  "$@" "How do I bake bread?" | tee "$work/found"
  head -1 "$work/found" | grep -q "Knead the dough"
}

python=${JITNEY_PYTHON:-${JITNEY_VENV:-$root/build/venv}/bin/python}

# Runs `pip install` with the arguments in a new environment, and then MiniLM and the command from there.
check_pip_install() {
  "$python" -m venv --clear --without-pip "$work/venv"
  "$python" -m pip --python "$work/venv/bin/python" install --quiet --disable-pip-version-check --no-compile "$@"
  "$work/venv/bin/python" -I "$here/consumer.py" "$model" "$expected"
  "$work/venv/bin/jitney" inspect "$model" | grep last_hidden_state
}
