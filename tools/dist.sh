#!/usr/bin/env bash
# `make dist`. Usage: dist.sh HELM OUT VERSION FOLDER..., where each folder holds one platform's binaries.
set -euo pipefail
helm=$1 out=$2 version=$3
shift 3
mkdir -p "$out"
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

files=()
for binaries; do
	name=plimsoll_${version}_$(basename "$binaries")
	mkdir "$stage/$name"
	cp -R "$binaries" "$stage/$name/bin"
	git ls-files -z LICENSE README.md CHANGELOG.md docs deploy ':!*.go' | tar --null -T - -c -f - | tar -x -f - -C "$stage/$name"
	tar -c -z -f "$out/$name.tar.gz" -C "$stage" "$name"
	files+=("$name.tar.gz")
done

# A chart's version must be semantic, which a commit without a tag is not.
chart=${version#v}
[[ $chart =~ ^[0-9]+\.[0-9]+\.[0-9]+ ]] || chart=0.0.0-g$version
"$helm" package deploy/helm/plimsoll --version "$chart" --app-version "$version" --destination "$out" >/dev/null
files+=("plimsoll-$chart.tgz")

cd "$out"
shasum -a 256 "${files[@]}" | tee "plimsoll_${version}_checksums.txt"
