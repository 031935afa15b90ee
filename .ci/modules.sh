# Sourced at the top of the checkout, by the scripts that work on every module.

root=$(awk '$1 == "module" { print $2 }' go.mod)

# The folders of the nested modules, committed or not.
mapfile -t nested < <(git ls-files -co --exclude-standard '*/go.mod' ':!.ci' ':!**/testdata/**' | xargs -rn1 dirname | sort)

# alone runs a command as a user of one module would: without go.work, and with
# this checkout standing in for the unpublished repository.
alone() {
	GOWORK=off GOPRIVATE=$root GIT_CONFIG_COUNT=1 \
		GIT_CONFIG_KEY_0="url.file://$PWD.insteadOf" GIT_CONFIG_VALUE_0="https://$root" "$@"
}
