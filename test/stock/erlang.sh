#!/bin/bash
# Erlang's processes run on tiny stacks of their own. They pass messages, use files and echo.
# shellcheck source=test/stock/sandbox.sh
. "$(dirname "$0")/sandbox.sh"

"$@" erl -noshell -eval '
Main = self(),
Relay = fun Relay(Next) -> receive N -> Next ! N + 1, Relay(Next) end end,
Ring = lists:foldl(fun(_, Next) -> spawn(fun() -> Relay(Next) end) end, Main, lists:seq(1, 1000)),
Repeat = fun(Count, Step) -> lists:foreach(Step, lists:seq(1, Count)) end,
Repeat(50, fun(_) -> Ring ! 0, receive 1000 -> ok end end),
Repeat(300, fun(N) -> ok = file:write_file("n", <<N:32>>), {ok, <<N:32>>} = file:read_file("n") end),
Options = [binary, {active, false}],
{ok, Listener} = gen_tcp:listen(8000, [{ip, loopback} | Options]),
Echo = fun Echo(S) -> {ok, Data} = gen_tcp:recv(S, 0), gen_tcp:send(S, Data), Echo(S) end,
spawn(fun() -> {ok, S} = gen_tcp:accept(Listener), Echo(S) end),
{ok, Client} = gen_tcp:connect({127, 0, 0, 1}, 8000, Options),
Repeat(2000, fun(_) -> gen_tcp:send(Client, "x"), {ok, <<"x">>} = gen_tcp:recv(Client, 0) end),
halt(0).'
