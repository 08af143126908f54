// A teammate that a lead on another host has spawned. It gets a mount of its own, which its client reaches by links.
import { mkdirSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import type { Postrider } from '../../../client/postrider.js';
import type { HostedAgent, SpawnFolder } from '../../../config/spawn-folder.js';
import { attempt, hasCode } from '../../../core/errors.js';
import { fieldsIn } from '../../../core/text/json-text.js';
import { shellWord } from '../../../core/text/text.js';
import type { Mounter } from '../../../host/agent-names.js';
import { mountFolder, rootOf, unmountFolder } from '../../../host/mounting.js';
import { claudeTeamsLayout as layout } from '../../../layouts/claude-teams/claude-teams-layout.js';
import { InboxReader } from '../../../layouts/claude-teams/files/inbox-reader.js';
import { TeamPaths } from '../../../layouts/claude-teams/files/paths.js';
import { namesIn } from '../../../platform/fs/confined-files.js';
import type { LaunchPlan } from '../../port.js';
import { claudeWith, hookFor, PERMISSION_MODES } from '../launch.js';
import { configFolder } from '../places.js';
import { TEAM_VARIABLES } from '../setup/settings-edits.js';

/** The lower of the two. A mode that is not known counts as `default`, and undefined is the client's own default. */
export function modeWithin(asked: string, highest: string | undefined): string | undefined {
  const mode = PERMISSION_MODES.includes(asked) ? asked : 'default';
  return PERMISSION_MODES.indexOf(mode) < PERMISSION_MODES.indexOf(highest ?? 'default') ? mode : highest;
}

const OWN_TREE =
  'You work on another machine than your lead, in a copy of its code. It does not see your files, and fetches your work as git commits. So commit what you change, and tell it when you have.';

export class RemoteTeammate {
  readonly #agent: HostedAgent;
  readonly #folder: SpawnFolder;
  readonly #sdk: Postrider;
  readonly #mounter: Mounter;
  readonly #options: Record<'nativeTeam' | 'remoteLead', string>;
  readonly #paths: TeamPaths;

  constructor(
    agent: HostedAgent,
    folder: SpawnFolder,
    { sdk, mounter }: { sdk: Postrider; mounter: Mounter },
  ) {
    this.#agent = agent;
    this.#folder = folder;
    this.#sdk = sdk;
    this.#mounter = mounter;
    this.#options = { nativeTeam: `postrider-${basename(folder.path)}`, remoteLead: agent.parent };
    this.#paths = new TeamPaths({ root: join(rootOf(folder.path), 'client'), options: this.#options });
  }

  async takeName(): Promise<void> {
    const mount = { folder: this.#paths.root, layout, options: this.#options, keepsOptions: true };
    await mountFolder(this.#mounter, { ...mount, agents: [this.#agent.name], takeover: false });
    for (const [link, target] of this.#links()) {
      mkdirSync(dirname(link), { recursive: true });
      rmSync(link, { force: true });
      symlinkSync(target, link);
    }
  }

  plan(): LaunchPlan {
    const { name, teammate, profile, code } = this.#agent;
    const { team } = this.#paths;
    const request = {
      folder: this.#folder.at('client'),
      permissionMode: modeWithin(teammate?.permissionMode ?? '', profile.permissionMode),
      isTrusted: code !== undefined,
    };
    const hooks = { SessionStart: hookFor(`: >${shellWord(this.#folder.at('ready'))}`) };
    const args = ['--agent-id', `${name}@${team}`, '--agent-name', name, '--team-name', team];
    const plan = claudeWith(request, { hooks }, [
      ...args,
      ...(code ? ['--append-system-prompt', OWN_TREE] : []),
    ]);
    return {
      ...plan,
      env: { ...plan.env, ...Object.fromEntries(TEAM_VARIABLES.map((variable) => [variable, '1'])) },
    };
  }

  /** The relay takes mail out of an inbox once its journal has it. */
  async isDrained(): Promise<boolean> {
    const { name } = this.#agent;
    if (!this.#mount()) return true;
    const filesIn = (which: 'inboxes' | 'tasks'): string[] =>
      namesIn(this.#paths.folder(which)).flatMap((file) =>
        file.endsWith('.json') ? join(this.#paths.folder(which), file) : [],
      );
    const unsent = filesIn('inboxes')
      .filter((path) => path !== this.#paths.inboxOf(name))
      .flatMap((path) => new InboxReader(path).read().unread ?? []);
    if (unsent.some(({ fields }) => fields.from === name)) return false;
    for (const path of filesIn('tasks')) {
      const { id, status, owner } = fieldsIn(attempt(() => readFileSync(path, 'utf8')) ?? '');
      if (status === 'completed' && owner === name && (await this.#isOpen(Number(id)))) return false;
    }
    return true;
  }

  async releaseName(): Promise<void> {
    const mount = this.#mount();
    if (mount) await unmountFolder(this.#mounter, mount);
    for (const [link] of this.#links()) rmSync(link, { recursive: true, force: true });
  }

  #mount() {
    return this.#mounter.home.mounts().find(({ root }) => root === this.#paths.root);
  }

  #links(): [link: string, target: string][] {
    return (['team', 'tasks'] as const).map((which) => [
      join(configFolder(), ...this.#paths.names[which]),
      this.#paths.folder(which),
    ]);
  }

  async #isOpen(id: number): Promise<boolean> {
    try {
      return (await this.#sdk.tasks.get(id)).status === 'in_progress';
    } catch (error) {
      if (hasCode(error, 'unreachable')) throw error;
      return false;
    }
  }
}
