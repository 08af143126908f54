// How each kind of spawned agent gets its name and is started: a command, a client, or a Claude Code teammate.
import { RemoteTeammate } from '../agents/claude/teammates/remote-teammate.js';
import type { LaunchPlan } from '../agents/port.js';
import { clientNamed } from '../agents/registry.js';
import type { Postrider } from '../client/postrider.js';
import {
  type HostedAgent,
  projectOfAgent,
  SPAWN_VARIABLE,
  type SpawnFolder,
} from '../config/spawn-folder.js';
import { PostriderError } from '../core/errors.js';
import type { Mounter } from '../host/agent-names.js';

/** Each step is safe to repeat. */
export interface AgentKind {
  takeName(): Promise<void>;
  plan(): LaunchPlan;
  /** For one whose last mail and results are in files: whether the relay has taken them. */
  isDrained?(): Promise<boolean>;
  releaseName(): Promise<void>;
}

export function kindOf(
  agent: HostedAgent,
  folder: SpawnFolder,
  { sdk, mounter }: { sdk: Postrider; mounter: Mounter },
): AgentKind {
  const { name, profile, teammate, code, token } = agent;
  const { client, command = [], permissionMode } = profile;
  if (teammate && client === 'claude') return new RemoteTeammate(agent, folder, { sdk, mounter });
  const origin = { client: client ?? 'command', project: folder.path };
  return {
    takeName: () => sdk.reserveName({ name, ...origin }),
    async releaseName() {
      await sdk.releaseNames(origin);
    },
    plan() {
      const env = { POSTRIDER_TOKEN: token };
      if (!client) return { command, env };
      const { launch } = clientNamed(client);
      if (!launch) throw new PostriderError('invalid', `${client} cannot be started in a terminal`);
      const serverEnv = { [SPAWN_VARIABLE]: folder.path };
      const project = projectOfAgent(mounter.home.folder, agent);
      const plan = launch.plan({
        project,
        folder: folder.at('client'),
        serverEnv,
        permissionMode,
        isTrusted: code !== undefined,
      });
      return { ...plan, env: { ...plan.env, ...serverEnv, ...env } };
    },
  };
}
