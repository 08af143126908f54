// Connects a client in a project, or disconnects it. The project's record is there for as long as any edit is, so
// after a crash either command can be run again.
import { basename } from 'node:path';
import type { Postrider } from '../../client/postrider.js';
import { forgetProject, saveProject } from '../../config/projects.js';
import { hasCode, hasReason, PostriderError } from '../../core/errors.js';
import { isName } from '../../core/team/names.js';
import type { AgentClient, Project, SetupPlan } from '../port.js';
import { applyEdits, editsToSetUp, editsToUndo } from './edits.js';

export interface SetupRequest {
  client: AgentClient;
  project: Project;
  /** With this host's token. Unset if the home is not in the project's team. */
  hub: Postrider | undefined;
  dryRun: boolean;
}

const holderOf = ({ client, folder }: Project) => ({ client, project: folder });

async function runActions({ actions = [] }: SetupPlan): Promise<void> {
  for (const action of actions) await action.run();
}

async function freeName({ client, project }: SetupRequest, hub: Postrider): Promise<string> {
  const taken = new Set((await hub.agents()).map(({ name }) => name.toLowerCase()));
  const own = `${client.defaultAgent}-${basename(project.folder).replace(/\W+/g, '-').slice(0, 24)}`;
  let name = isName(own) ? own : client.defaultAgent;
  // With no dash before the number, which is how further sessions of one project are named.
  for (let number = 2; taken.has(name.toLowerCase()); number++) name = `${own}${number}`;
  return name;
}

async function reserveName(request: SetupRequest, earlier: Project | undefined): Promise<void> {
  const { client, project, hub, dryRun } = request;
  // The hub would take the project's own mount for another holder.
  if (!hub || (client.isMounted && earlier?.agent === project.agent)) return;
  try {
    const checkOnly = dryRun || client.isMounted;
    await hub.reserveName({ name: project.agent, ...holderOf(project), checkOnly });
  } catch (cause) {
    if (!hasReason(cause, 'name_held')) throw cause;
    const advice = `Give this one another name: postrider setup ${client.name} --as ${await freeName(request, hub)}`;
    const { code, message, reason, subject } = cause;
    throw new PostriderError(code, `${message}. ${advice}`, { cause, reason, subject });
  }
}

async function releaseNames({ project, hub }: SetupRequest, name?: string): Promise<void> {
  await hub?.releaseNames({ ...holderOf(project), name }).catch((error: unknown) => {
    // A revoked host, and a hub that has no sessions, hold no such names.
    if (!hasCode(error, 'unauthenticated', 'unsupported')) throw error;
  });
}

/** `earlier` is how the project was set up before. Resolves with what was done, or would be. */
export async function setUp(request: SetupRequest, earlier: Project | undefined): Promise<SetupPlan> {
  const { client, project, dryRun } = request;
  const plan = await client.planSetup(project);
  const edits = editsToSetUp(plan.edits, project);
  if (!plan.movesName) await reserveName(request, earlier);
  if (dryRun) return { ...plan, edits };
  try {
    await saveProject(project);
    await applyEdits(edits, { home: project.home, direction: 'setup' }, () => runActions(plan));
  } catch (error) {
    await (earlier ? saveProject(earlier) : forgetProject(project));
    if (earlier?.agent !== project.agent) await releaseNames(request, project.agent).catch(() => undefined);
    throw error;
  }
  if (earlier && earlier.agent !== project.agent) await releaseNames(request, earlier.agent);
  return { ...plan, edits };
}

export async function undo(request: SetupRequest): Promise<SetupPlan> {
  const { client, project, dryRun } = request;
  const plan = await client.planUndo(project);
  const { edits, tracked } = editsToUndo(plan.edits, project);
  const left = tracked.map(
    (path) => `git now tracks ${path}, so it was left. Take Postrider's entries out by hand.`,
  );
  function failed(cause: unknown): never {
    if (!hasCode(cause, 'unreachable')) throw cause;
    const text = `The settings are restored, but the hub is away and still holds the name ${project.agent}. Run "postrider setup ${client.name} --undo" again when it is back`;
    throw new PostriderError('unreachable', text, { cause });
  }
  if (!dryRun) {
    await applyEdits(edits, { home: project.home, direction: 'undo' }, () => runActions(plan).catch(failed));
    // First, or a session that is still running would take its name again.
    await forgetProject(project);
    await releaseNames(request).catch(async (cause: unknown) => {
      await saveProject(project);
      failed(cause);
    });
  }
  return { ...plan, edits, notes: [...(plan.notes ?? []), ...left] };
}
