// The completion script of each shell. A script only passes the typed words to freshet, so a saved copy still works
// after an upgrade.
// The words go on stdin, one per line, because Node would act on an --env-file among its arguments. The first line of
// the answer is `words`, `files` or `folders`. Each further line is a word, a tab and a description.

const bash = `_freshet() {
  local line=\${COMP_LINE:0:COMP_POINT} words kind word
  # COMP_WORDS is also split at = and :
  read -a words <<< "$line."
  words[\${#words[@]}-1]=\${words[\${#words[@]}-1]%.}
  COMPREPLY=()
  {
    read -r kind
    while IFS=$'\\t' read -r word _; do COMPREPLY+=("$word"); done
  } < <(printf '%s\\n' "\${words[@]:1}" | freshet completions bash --answer 2>/dev/null)
  case $kind in
    words) compopt +o default 2>/dev/null ;;
    folders) compopt +o default -o dirnames 2>/dev/null ;;
  esac
  return 0
}
complete -o default -F _freshet freshet`;

const zsh = `#compdef freshet
_freshet() {
  local -a answer
  answer=("\${(@f)$(print -rl -- "\${(@)words[2,CURRENT-1]}" "$PREFIX" | freshet completions zsh --answer 2>/dev/null)}")
  compset -P '--[^=]#='
  case $answer[1] in
    files) _files ;;
    folders) _path_files -/ ;;
    *)
      answer=("\${(@)answer[2,-1]/$'\\t'/:}")
      _describe freshet answer
      ;;
  esac
}
if [[ $funcstack[1] == _freshet ]]; then _freshet; else compdef _freshet freshet; fi`;

const fish = `function __freshet_complete
  set -l words (commandline -opc)
  set -e words[1]
  set -l typed (commandline -ct)
  set -l answer (printf '%s\\n' $words "$typed" | freshet completions fish --answer 2>/dev/null)
  set -l flag (string match -r -- '^--[^=]*=' "$typed")
  set -l value (string replace -r -- '^--[^=]*=' '' "$typed")
  switch "$answer[1]"
    case files
      printf '%s\\n' "$flag"(__fish_complete_path "$value")
    case folders
      printf '%s\\n' "$flag"(__fish_complete_directories "$value")
    case words
      set -e answer[1]
      printf '%s\\n' "$flag"$answer
  end
end
complete -c freshet -f -a '(__freshet_complete)'`;

export const scripts = { bash, zsh, fish };
