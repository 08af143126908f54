// Installs the pinned agent clients from npm. `node test/agents/install.js [NAME...]` prints their programs.
import { execFileSync, execSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { cacheFolder } from '../../dist/config/environment.js';

export const SYSTEM_PATH = '/usr/bin:/bin:/usr/sbin:/sbin';

export const RELEASES = {
  // The copy that test/claude keeps.
  claude: { npm: '@anthropic-ai/claude-code', version: '2.1.358', folder: 'claude-code', postinstall: true },
  codex: { npm: '@openai/codex', version: '0.177.3' },
  gemini: { npm: '@google/gemini-cli', version: '0.72.0' },
  opencode: { npm: 'opencode-ai', version: '1.19.5', postinstall: true },
  pi: { npm: '@mariozechner/pi-coding-agent', version: '0.73.1' },
};

/** The client's program. Always a copy of our own, never one that is on the machine. */
export function installed(name) {
  const release = RELEASES[name];
  const folder = join(cacheFolder(), release.folder ?? join('agent-clients', name), release.version);
  if (!existsSync(join(folder, 'installed'))) install(release, folder);
  return join(folder, 'node_modules/.bin', name);
}

function install({ npm, version, postinstall }, folder) {
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, 'package.json'), '{}');
  const flags = ['--no-audit', '--no-fund', '--ignore-scripts', '--loglevel=error'];
  execFileSync('npm', ['install', ...flags, `${npm}@${version}`], { cwd: folder, stdio: ['ignore', 2, 2] });
  if (postinstall) runPostinstall(join(folder, 'node_modules', npm), folder);
  writeFileSync(join(folder, 'installed'), '');
}

/** It puts the native binary in place. It is the client's code too, so it sees none of this user's settings. */
function runPostinstall(cwd, home) {
  const { scripts } = JSON.parse(readFileSync(join(cwd, 'package.json'), 'utf8'));
  const env = { PATH: `${SYSTEM_PATH}:${dirname(process.execPath)}`, HOME: home };
  execSync(scripts.postinstall, { cwd, env, stdio: ['ignore', 2, 2] });
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(RELEASES);
  for (const name of names) console.log(installed(name));
}
