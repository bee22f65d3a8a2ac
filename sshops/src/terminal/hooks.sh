# shellcheck shell=sh disable=SC2016,SC2034,SC2317,SC3000-SC4000
# Run once in an interactive POSIX shell, after the user's rc files. From then on each prompt is a
# marker, "prompt PID NUMBER STATUS", and nothing else. The number tells a new prompt from a redrawn one.
unset SSHOPS_POSIX SSHOPS_FISH
_sshops_open=$(printf '\036NONCE ') _sshops_close=$(printf '\037') _sshops_number=0 _sshops_kind=sh
_sshops_mark() { printf %s "$_sshops_open$1$_sshops_close" >/dev/tty; }

# Also after each command, which may have read an rc file or activated a virtualenv.
_sshops_end() {
    _sshops_status=$?
    set +e
    unset PS1 HISTFILE
    PS1='${_sshops_open}prompt $$ $((_sshops_number += 1)) $?$_sshops_close' PS2=
    _sshops_hooks
    # After exec 2>log the prompt goes there too. Descriptor 3 is the shell's stderr.
    [ -t 3 ] || [ "${ZSH_VERSION-}" ] || _sshops_mark "prompt $$ $((_sshops_number += 1)) $_sshops_status"
    return $_sshops_status
}

_sshops_begin() {
    set +e
    _sshops_check
    _sshops_mark run
    return $_sshops_status
}

# Under set -e a failure would end the shell. This ends only the command, as Ctrl-C does.
_sshops_on_error() {
    case $-/${BASH_SUBSHELL-}${ZSH_SUBSHELL-} in *e*/0) set +e; _sshops_mark "failed $1"; kill -INT $$ ;; esac
}

_sshops_hooks() { :; }
_sshops_check() { :; }
if [ "${BASH_VERSION-}" ]; then
    _sshops_kind=bash
    trap - DEBUG
    set -E
    trap '{ _sshops_on_error $?; } 2>/dev/null' ERR
    # An open quote in eval corrupts the parser of bash 5.2, so such a text goes to a subshell.
    _sshops_check() {
        printf '%s\n' "$_sshops_text" | BASH_ENV='' "$BASH" -O extglob -n && return
        _sshops_broken=$_sshops_text _sshops_text='(eval "$_sshops_broken")'
    }
    _sshops_hooks() {
        unset PROMPT_COMMAND
        shopt -s promptvars
        PS0=${_sshops_open}busy$_sshops_close
    }
elif [ "${ZSH_VERSION-}" ]; then
    _sshops_kind=zsh
    trap '{ _sshops_on_error $?; } 2>/dev/null' ZERR
    _sshops_prompt() { _sshops_mark "prompt $$ $((_sshops_number += 1)) $?"; }
    _sshops_busy() { _sshops_mark busy; }
    _sshops_hooks() {
        unfunction precmd preexec 2>/dev/null || true
        unsetopt prompt_sp prompt_cr correct correct_all
        eval 'precmd_functions=(_sshops_prompt) preexec_functions=(_sshops_busy)'
        PS1='' RPS1=''
    }
fi
_sshops_mark "kind $_sshops_kind"
_sshops_end 3>&2
