// Runs scenarios with the real agent clients: `node test/agents/run.js [NAME | PATH]...`, or all in scenarios/.
// AGENTS_CLIENTS=codex,pi narrows the clients, and AGENTS_KEEP=1 keeps the scratch folder.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { createLog } from '../../dist/config/log.js';
import { findBinary } from '../../dist/hub/server/find-binary.js';
import { installed, RELEASES, SYSTEM_PATH as PATH } from './install.js';

const SCENARIOS = fileURLToPath(new URL('scenarios', import.meta.url));
const TIME_LIMIT_MS = 20 * 60_000;

// Only loopback can be reached from in there, and no process outlives the scenario.
const NAMESPACES = [
  ...(process.getuid() === 0 ? [] : ['--map-root-user']),
  ...['--net', '--pid', '--fork', '--kill-child', '--mount-proc'],
];

// Codex keeps its daemons' sockets in /tmp whatever its home is, so the scenario gets an empty folder there.
const PREPARE =
  'ip link set lo up; mkdir -p -m 700 /tmp/codex-daemon-0; mount -t tmpfs -o mode=700 none /tmp/codex-daemon-0';

function refuse(reason) {
  console.error(reason);
  process.exit(1);
}

function fileOf(scenario) {
  const file = scenario.endsWith('.js') ? resolve(scenario) : join(SCENARIOS, `${scenario}.js`);
  return existsSync(file) ? file : refuse(`There is no scenario ${file}`);
}

function programOf(name) {
  if (!RELEASES[name]) refuse(`There is no client ${name}. Choose from ${Object.keys(RELEASES).join(', ')}`);
  return installed(name);
}

function run(file, env) {
  // Short, because sockets go in it.
  const scratch = mkdtempSync('/tmp/pra.');
  // The shell stays as process 1, where it reaps the clients' orphans.
  const command = ['sh', '-ec', `${PREPARE}; "$@"; exit`, 'sh', process.execPath, file];
  const { status } = spawnSync('unshare', [...NAMESPACES, ...command], {
    env: { PATH, HOME: scratch, TMPDIR: scratch, ...env },
    cwd: scratch,
    stdio: 'inherit',
    timeout: TIME_LIMIT_MS,
    killSignal: 'SIGKILL',
  });
  if (process.env.AGENTS_KEEP) console.error(`Kept ${scratch}`);
  else rmSync(scratch, { recursive: true, force: true });
  return status === 0;
}

const missing = ['unshare', 'ip', 'tmux', 'git'].filter(
  (tool) => spawnSync('/bin/sh', ['-c', `command -v ${tool}`], { env: { PATH } }).status !== 0,
);
if (missing.length > 0)
  refuse(`This needs Linux with util-linux, iproute2, tmux and git. Missing: ${missing.join(', ')}`);

const files =
  process.argv.length > 2
    ? process.argv.slice(2).map(fileOf)
    : readdirSync(SCENARIOS).map((file) => join(SCENARIOS, file));
const names = process.env.AGENTS_CLIENTS?.split(',') ?? Object.keys(RELEASES);
const env = {
  AGENTS_PROGRAMS: JSON.stringify(Object.fromEntries(names.map((name) => [name, programOf(name)]))),
  POSTRIDER_NATS_SERVER: await findBinary({ download: true }, createLog()),
};
for (const file of files) {
  if (run(file, env)) continue;
  console.error(`Failed: ${file}`);
  process.exitCode = 1;
}
