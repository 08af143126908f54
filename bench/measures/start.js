// `postrider send`, from the start of its process to the end.
import assert from 'node:assert/strict';
import { Child, MAIN } from '../../test/support/processes.js';
import { alternate, timesOf } from '../support/rounds.js';

const RUNS = 15;

const runsOf = (args, env) => async () => {
  const { p50 } = await timesOf(RUNS, async () => {
    const startedAt = performance.now();
    const { code, stderr } = await new Child(args, { env }).ended;
    assert.equal(code, 0, stderr);
    return performance.now() - startedAt;
  });
  return { p50 };
};

export async function measure(world, { rounds }) {
  const team = world.team();
  const [host, POSTRIDER_TOKEN] = [await team.host('a', ['alice']), await team.token('bob')];
  const send = [MAIN, 'send', 'bob', 'x'.repeat(1024)];
  const { node, home, token } = await alternate(rounds, {
    node: runsOf(['-e', '0']),
    home: runsOf(send, host.env),
    token: runsOf(send, { ...world.home('empty').env, POSTRIDER_TOKEN }),
  });
  const row = { unit: 'ms', beside: '`node -e 0`', theirs: node.p50, atMost: 6 };
  return [
    { measure: "`postrider send` from a host's home", ours: home.p50, ...row },
    { measure: '`postrider send` with a token', ours: token.p50, ...row },
  ];
}
