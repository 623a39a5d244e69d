#include "test/preload/launcher/launcher.h"

#define SCRIPT "script() { printf \"$2\\n\" >$1; chmod +x $1; }\n"

TEST(a_missing_program_exits_127)
{
    expect("PATH=path corun absent", 127, "absent: command not found");
    expect("corun ./absent", 127, "./absent: No such file");
    expect("corun ''", 127, "not found");
}

TEST(what_cannot_be_executed_exits_126)
{
    expect("touch path/plain; corun plain", 126, "plain: Permission denied");
    expect("corun ./path", 126, "Permission denied");
    expect("mkfifo -m 755 fifo; corun ./fifo", 126, "Permission denied");
}

TEST(the_search_goes_past_what_cannot_be_executed)
{
    expect("mkdir -p a/echo b; touch b/echo; PATH=absent:a:b:empty:$PATH corun echo found", 0,
           "found");
}

TEST(only_an_empty_path_entry_means_the_current_folder)
{
    expect("PATH=path: corun empty && echo ran", 0, "ran");
    expect("PATH=path corun empty", 127, "not found");
}

TEST(the_search_has_a_default_path)
{
    expect("env -u PATH path/corun echo found", 0, "found");
}

TEST(scripts_run_with_their_arguments)
{
    expect(SCRIPT "script a '#! /bin/echo one'; script b '#!./a two'; corun ./b three", 0,
           "one ./a two ./b three");
}

TEST(a_script_without_an_interpreter_goes_to_the_shell)
{
    expect(SCRIPT "script a 'echo got $1'; corun ./a it", 0, "got it");
}

TEST(the_last_interpreter_is_the_one_inspected)
{
    expect(SCRIPT "cp \"$PROGRAMS/empty-static\" static\n"
                  "script a '#!./static -x'; script b '#!\\t./a'; corun ./b",
           0, "./b runs on kernel threads: its interpreter ./static is statically linked");
}

TEST(a_bad_interpreter_is_named)
{
    expect(SCRIPT "script a '#!./absent'; corun ./a", 127, "interpreter ./absent");
    expect(SCRIPT "script a '#!./a'; corun ./a", 126, "too many levels");
}
