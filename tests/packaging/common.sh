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

jail=$work/root
interpreter=$(realpath "$python")

# Runs a command with $jail as its root. The first argument is its whole environment.
in_jail() {
  local enter=(chroot "$jail")
  ((EUID == 0)) || enter=(unshare --map-root-user "--root=$jail")
  env -i "$1" "$(command -v "${enter[0]}")" "${enter[@]:1}" "${@:2}"
}

# Puts Python into $jail, and a wheel with NumPy into its /packages, with the libraries that Python and NumPy need.
fill_jail_for_wheel() {
  local standard
  mkdir -p "$jail/tmp"
  standard=$("$python" -c 'import os; print(os.path.dirname(os.__file__))')
  tar --create --exclude={site-packages,test,__pycache__,'config-*'} --directory=/ "${standard#/}" "${interpreter#/}" |
    tar --extract --directory="$jail"
  "$python" -m pip install --quiet --disable-pip-version-check --root-user-action=ignore --no-compile \
    --target "$jail/packages" "$1"
  # Jitney's own libraries are not asked what they need.
  ldd "$interpreter" "$jail"/packages/{numpy/_core,ml_dtypes}/*.so | grep -v "$jail" | grep -oP '\s\K/\S+' | sort -u |
    xargs cp --dereference --parents --target-directory="$jail"
  echo "Its system libraries: $(find "$jail" -name 'lib*.so*' -not -path "$jail/packages/*" -printf '%f ')"
}
