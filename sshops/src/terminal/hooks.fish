# The twin of hooks.sh. "done" comes right after a command, before fish tidies the line.
set -e SSHOPS_POSIX SSHOPS_FISH
set -g fish_history ''
set -g fish_autosuggestion_enabled 0
set -g _sshops_number 0
function _sshops_mark; printf '\036NONCE %s\037' $argv[1] >/dev/tty; end
function _sshops_prompt
    set -g _sshops_number (math $_sshops_number + 1)
    for name in fish_prompt fish_right_prompt fish_mode_prompt fish_title
        function $name; end
    end
    _sshops_mark "prompt $fish_pid $_sshops_number $argv[1]"
end
function _sshops_after --on-event fish_postexec; set -g _sshops_code $status; _sshops_mark done; end
function _sshops_ready --on-event fish_prompt
    set -q _sshops_code; and _sshops_prompt $_sshops_code
    set -e _sshops_code
end
function _sshops_before --on-event fish_preexec; _sshops_mark busy; end
function _sshops_cancel --on-event fish_cancel; _sshops_prompt 130; end
function _sshops_begin; _sshops_mark run; return $_sshops_status; end
_sshops_mark 'kind fish'
