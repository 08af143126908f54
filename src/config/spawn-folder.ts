// What a home keeps of one spawned agent, from before its request is claimed until its end is on the board.
import { realpathSync } from 'node:fs';
import { join, sep } from 'node:path';
import { z } from 'zod';
import { attempt } from '../core/errors.js';
import { codeSchema } from '../core/task/code.js';
import { teammateSchema } from '../core/task/spawn.js';
import { nameSchema } from '../core/team/names.js';
import { FORMAT_VERSION } from '../core/validate.js';
import { namesIn } from '../platform/fs/confined-files.js';
import { environment, ownCommand } from './environment.js';
import { JsonFile } from './json-file.js';
import { profileSchema } from './profiles.js';
import type { Project } from './projects.js';

/** Tells a spawned client's MCP server which agent it serves. */
export const SPAWN_VARIABLE = 'POSTRIDER_SPAWN';

const agentSchema = z.object({
  name: nameSchema,
  parent: nameSchema,
  subject: z.string(),
  code: codeSchema.optional(),
  teammate: teammateSchema.optional(),
  /** As it was when the agent started. */
  profile: profileSchema,
  /** Where the agent works. */
  dir: z.string(),
  token: z.string(),
});
export type HostedAgent = z.infer<typeof agentSchema>;

const endingSchema = z.object({
  failure: z.string().optional(),
  output: z.string(),
  exitCode: z.int().optional(),
});
export type AgentEnding = z.infer<typeof endingSchema>;

const recordSchema = z.object({
  version: z.literal(FORMAT_VERSION),
  taskId: z.int(),
  /** Of the claim. */
  key: z.string(),
  lease: z.string().optional(),
  /** Set before its name is taken. */
  agent: agentSchema.optional(),
  /** Set before its process is started, which therefore happens at most once. */
  isLaunched: z.boolean().optional(),
  hasStarted: z.boolean().optional(),
  /** Set once its processes are gone. */
  ending: endingSchema.optional(),
});
export type SpawnState = z.infer<typeof recordSchema>;

type Part =
  'tree' | 'artifacts' | 'prompt' | 'output' | 'launch' | 'pid' | 'instance' | 'exit' | 'ready' | 'client';

export const spawnsRoot = (home: string, team: string): string => join(home, 'spawns', team);

export class SpawnFolder {
  readonly path: string;
  readonly state: JsonFile<SpawnState>;

  static allIn(home: string, team: string): SpawnFolder[] {
    const root = spawnsRoot(home, team);
    return namesIn(root).flatMap((name) => (/^\d+-\w+$/.test(name) ? new SpawnFolder(join(root, name)) : []));
  }

  constructor(path: string) {
    this.path = path;
    this.state = new JsonFile(join(path, 'spawn.json'), recordSchema);
  }

  at(part: Part): string {
    return join(this.path, part);
  }
}

/** Each client has a tmux server of its own. */
export const tmuxServerOf = ({ taskId, key }: SpawnState): string => `postrider-${taskId}-${key.slice(0, 6)}`;

export function projectOfAgent(home: string, { name, dir, profile }: HostedAgent): Project {
  const { team, client = '' } = profile;
  return { client, folder: dir, team, agent: name, postrider: ownCommand(), home, hasSiblings: false };
}

/** The spawned agent that a session of this client in `cwd` belongs to, if any. */
export function spawnedAgentFor(
  client: string,
  cwd: string,
): { folder: SpawnFolder; agent: HostedAgent } | undefined {
  const path = environment(SPAWN_VARIABLE);
  const folder = path === undefined ? undefined : new SpawnFolder(path);
  const agent = folder?.state.read()?.agent;
  const isInside = (dir: string): boolean =>
    join(attempt(() => realpathSync.native(cwd)) ?? '', sep).startsWith(join(dir, sep));
  return folder && agent?.profile.client === client && isInside(agent.dir) ? { folder, agent } : undefined;
}
