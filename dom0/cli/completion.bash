# Completion for xentrail, xentrail-agent and xentrail-gen, which asks them for their --help.
# shellcheck shell=bash

# Offer each line of stdin that begins with $1, after $2. compgen -W would run what is in a name.
_xentrail_offer() {
	local word
	while IFS= read -r word; do
		[[ $word && $word == "$1"* ]] && COMPREPLY+=("${2-}$word")
	done
}

_xentrail_offer_paths() {
	compopt -o filenames 2>/dev/null
	mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen "$1" -- "$2")
}

# They are in a list, or in lines of usage such as "xentrail-gen [OPTION]... check|header".
_xentrail_commands() {
	sed -nE 's/^  ([a-z]+)  .*/\1/p
		1,/^$/s/^(Usage:| ) +[^ ]+ (\[OPTION\]\.\.\. )?([a-z|]+)( .*)?$/\3/p' <<<"$1" | tr '|' '\n'
}

# A line for each option of the help $1: its long name, its short one or -, and its value's name.
_xentrail_options() {
	sed -nE 's/^  (-[[:alpha:]]), (--[a-z0-9-]+)( ([[:upper:][][^ ]*))?.*/\2 \1 \4/p
		s/^      (--[a-z0-9-]+)( ([[:upper:][][^ ]*))?.*/\1 - \3/p' <<<"$1"
}

# The agent has one help, in which a command's paragraph begins with its name.
_xentrail_help() {
	local program=$1 command=$2
	case ${program##*/}:$command in
	xentrail:?*) "$program" "$command" --help ;;
	xentrail-agent:?*) "$program" --help | sed -n "/^$command /,/^\$/p" ;;
	xentrail-agent:) "$program" --help | sed '/^run /,$d' ;;
	*) "$program" --help ;;
	esac 2>/dev/null
}

# The name of the value that the option $2 takes, if it takes one.
_xentrail_value_of() {
	local long short value
	while read -r long short value; do
		[[ $2 == "$long" || $2 == -? && $2 == "$short" ]] && echo "$value"
	done <<<"$1"
}

_xentrail_offer_value() {
	case $1 in
	*FILE* | OUT | CORE | PROGRAM | SOCKET) _xentrail_offer_paths -f "$2" ;;
	DIR | FOLDER) _xentrail_offer_paths -d "$2" ;;
	esac
}

_xentrail_takes_files() {
	[[ ${1%%$'\n'*} =~ FILE|FOLDER|RECORDING|OUT|PROGRAM ]]
}

# Several reports go in one word, with commas.
_xentrail_offer_reports() {
	local last=${2##*,}
	_xentrail_offer "$last" "${2%"$last"}" < <("$1" report --list 2>/dev/null | cut -d ' ' -f 1)
}

# Sets the caller's `value`, to that of the option before the cursor, and its `operands`, to those
# before it. Bash has split words at = and :, so what follows one of these is still the same word.
_xentrail_scan() {
	local options=$1 at word last_value=''
	value='' operands=()
	for ((at = $2; at < COMP_CWORD; at++)); do
		word=${COMP_WORDS[at]}
		if [[ $word == [=:] ]]; then
			[[ $value ]] || value=$last_value
		elif [[ $value ]]; then
			last_value=$value value=''
		elif [[ $word == -?* ]]; then
			value=$(_xentrail_value_of "$options" "$word")
		else
			operands+=("$word")
		fi
	done
}

_xentrail() {
	local program=${1/#\~\//$HOME/} typed=$2 command='' first=1 help options value
	local -a operands
	COMPREPLY=()

	help=$(_xentrail_help "$program" '')
	if ((COMP_CWORD > 1)) && _xentrail_commands "$help" | grep -qxF -- "${COMP_WORDS[1]}"; then
		command=${COMP_WORDS[1]} first=2
		help=$(_xentrail_help "$program" "$command")
	fi
	options=$(_xentrail_options "$help")
	_xentrail_scan "$options" "$first"

	if [[ $value ]]; then
		_xentrail_offer_value "$value" "$typed"
	elif [[ $typed == -* ]]; then
		_xentrail_offer "$typed" < <(cut -d ' ' -f 1 <<<"${options:---help}")
	elif [[ ! $command && ( ${#operands[@]} == 0 || ${operands[*]} == help ) ]]; then
		_xentrail_offer "$typed" < <(_xentrail_commands "$help")
	else
		[[ $command == report && ${#operands[@]} == 0 ]] &&
			_xentrail_offer_reports "$program" "$typed"
		_xentrail_takes_files "$help" && _xentrail_offer_paths -f "$typed"
	fi
	return 0
}

complete -F _xentrail xentrail xentrail-agent xentrail-gen
