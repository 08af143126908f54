// What a small change to this repository uploads, and how soon a job's output reaches a follower.
import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { git } from '../../test/code/repositories.js';
import { quantile } from '../support/rounds.js';

const LINES = 100;
const PRINT_TIMES = `let left = ${LINES};
const timer = setInterval(() => { console.log(Date.now()); if (--left === 0) clearInterval(timer); }, 70);`;

async function uploads(world, lead) {
  const folder = join(world.folder, 'repository');
  git(world.folder, 'clone', '--no-local', fileURLToPath(new URL('../..', import.meta.url)), folder);
  async function send() {
    let bytes;
    const onCodeSent = (code) => (bytes = code.uploadedBytes);
    await lead.tasks.create({ subject: 'bench', codeFrom: folder }, { onCodeSent });
    return bytes;
  }
  const first = await send();
  appendFileSync(join(folder, 'src/client/index.ts'), '// One more line.\n');
  return { first, next: await send() };
}

async function delays(world, team, lead) {
  const { id } = await lead.tasks.create({ subject: 'bench' });
  const spawnAs = async (agent, args) =>
    world.home(agent).spawn(args, { env: { POSTRIDER_TOKEN: await team.token(agent) } });
  const follower = await spawnAs('follower', ['task', 'logs', String(id), '--follow']);
  const times = [];
  createInterface(follower.process.stdout).on('line', (line) => times.push(Date.now() - Number(line)));
  await spawnAs('ci', ['work', '--once', '--', process.execPath, '-e', PRINT_TIMES]);
  await follower.ended;
  if (times.length !== LINES) throw new Error(`The follower saw ${times.length} of ${LINES} lines`);
  return times;
}

export async function measure(world) {
  const team = world.team();
  const lead = await team.client('lead');
  const times = await delays(world, team, lead);
  const { first, next } = await uploads(world, lead);
  return [
    {
      measure: 'A one-line change',
      unit: 'bytes',
      ours: next,
      beside: 'the first task',
      theirs: first,
      atMost: 0.01,
    },
    { measure: 'A line of output reaches a follower, p50', unit: 'ms', ours: quantile(times, 0.5) },
    { measure: 'The slowest line', unit: 'ms', ours: Math.max(...times), atMost: 1000 },
  ];
}
