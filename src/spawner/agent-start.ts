// The steps from a claimed request to a running process. Until the process is launched, each is safe to repeat.
import { existsSync, mkdirSync, realpathSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import type { ClaimedTask } from '../client/tasks/task-types.js';
import { tokenOf } from '../config/host-home.js';
import { type HostProfile, profilesIn } from '../config/profiles.js';
import type { HostedAgent, SpawnFolder } from '../config/spawn-folder.js';
import { PostriderError } from '../core/errors.js';
import { whyRefused } from '../core/team/profiles.js';
import { taskTokenFrom } from '../identity/task-tokens.js';
import { removeFolder } from '../platform/fs/scratch.js';
import { isInstalled, type Launch, whyCannotStart } from '../platform/process/start-errors.js';
import { NO_OTHER_REPOSITORY } from '../workspace/git.js';
import type { AgentKind } from './agent-kinds.js';
import type { SpawnContext } from './spawn-context.js';

/** Those of the terminal or the agent session that has started the relay, and what would point elsewhere. */
const WITHHELD =
  /^(TMUX(_PANE)?|CLAUDECODE|CLAUDE_PROJECT_DIR|CLAUDE_CODE_(MESSAGING_.*|SESSION_ID|ENTRYPOINT|TEAMMATE_COMMAND)|POSTRIDER_(TOKEN|ADDRESS|SPAWN))$/;

const cannotStart = (why: string): PostriderError => new PostriderError('invalid', why);

/** The host's own file decides, whatever the hub has been told. `running` counts the others of a profile. */
export function admit(
  task: ClaimedTask,
  folder: SpawnFolder,
  { mounter: { home, membership } }: SpawnContext,
  running: (profile: HostProfile) => number,
): HostedAgent {
  const { spawn, createdBy: parent, subject, code } = task;
  const { team, host } = membership;
  const profile = profilesIn(home.folder, team).find(({ name }) => name === spawn?.profile);
  if (!profile || !spawn) throw cannotStart(`Host ${host} no longer has that profile`);
  const { name, teammate, isFromHost } = spawn;
  const refusal = whyRefused(
    { ...profile, host },
    { agent: parent, isFromHost },
    { hasCode: code !== undefined },
  );
  if (refusal) throw cannotStart(refusal);
  if (running(profile) >= profile.max)
    throw cannotStart(`Host ${host} has no room: it runs ${profile.max} of ${profile.max}`);
  const dir = code ? resolve(realpathSync.native(folder.path), 'tree') : profile.dir;
  return {
    name,
    parent,
    subject,
    code,
    teammate,
    profile,
    dir,
    token: taskTokenFrom(tokenOf(membership), task),
  };
}

/** As for a runner, a relative path means the file in the work tree, or else the one in the profile's folder. */
function commandFor({ dir, profile }: HostedAgent, [program = '', ...args]: string[]): string[] {
  return [
    program.includes('/') && !existsSync(resolve(dir, program)) ? resolve(profile.dir, program) : program,
    ...args,
  ];
}

/** Makes its folders and takes its name. Returns what is to be launched. */
export async function prepare(
  task: ClaimedTask,
  { agent, kind, folder }: { agent: HostedAgent; kind: AgentKind; folder: SpawnFolder },
  { sdk, mounter }: SpawnContext,
  signal: AbortSignal,
): Promise<Required<Launch>> {
  const { name, parent, code, dir: cwd, profile } = agent;
  if (code) {
    await removeFolder(cwd);
    await sdk.tasks.checkOut(task, cwd, { signal });
  } else if (!existsSync(cwd)) throw cannotStart(`The profile's folder, ${cwd}, is not there`);
  for (const part of ['artifacts', 'client', 'output'] as const)
    mkdirSync(folder.at(part), { recursive: true, mode: 0o700 });
  const plan = kind.plan();
  const env = {
    ...Object.fromEntries(Object.entries(process.env).filter(([variable]) => !WITHHELD.test(variable))),
    ...NO_OTHER_REPOSITORY,
    ...plan.env,
    POSTRIDER_HOME: mounter.home.folder,
    POSTRIDER_AGENT: name,
    POSTRIDER_PARENT: parent,
    POSTRIDER_TASK_ID: String(task.id),
    POSTRIDER_ARTIFACTS: folder.at('artifacts'),
  };
  const launch = { command: commandFor(agent, plan.command), cwd, env };
  const missing = [...launch.command.slice(0, 1), ...(profile.client ? ['tmux'] : [])].find(
    (program) => !isInstalled(program, launch),
  );
  const why =
    missing === undefined
      ? whyCannotStart(launch)
      : `there is no program ${missing}, on the relay's PATH or in the folder`;
  if (why) throw cannotStart(`Cannot run it: ${why}`);
  for (const [path, text] of Object.entries({ ...plan.files, [folder.at('prompt')]: task.description })) {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text, { mode: 0o600 });
  }
  for (const [path, target] of Object.entries(plan.links ?? {})) {
    rmSync(path, { force: true });
    symlinkSync(target, path);
  }
  await kind.takeName();
  return launch;
}
