// Mounts a project's lead, and unmounts it.
import { AdminClient } from '../../../client/admin-client.js';
import { HostHome, type MountRecord, tokenOf } from '../../../config/host-home.js';
import { readSettings } from '../../../config/settings.js';
import { hasReason, PostriderError } from '../../../core/errors.js';
import { counted } from '../../../core/text/text.js';
import { FORMAT_VERSION } from '../../../core/validate.js';
import type { Mounter } from '../../../host/agent-names.js';
import { mountFolder, rootOf, unmountFolder } from '../../../host/mounting.js';
import { claudeTeamsLayout as layout } from '../../../layouts/claude-teams/claude-teams-layout.js';
import { InboxReader } from '../../../layouts/claude-teams/files/inbox-reader.js';
import { LEAD, TeamPaths } from '../../../layouts/claude-teams/files/paths.js';
import { createFolders } from '../../../platform/fs/durable-files.js';
import { isLocked } from '../../../platform/fs/process-lock.js';
import type { Project, SetupPlan } from '../../port.js';
import { moveEntries } from '../lead/inbox-edits.js';
import { removeLinks } from '../lead/session-links.js';
import { configFolder, locationOf, projectMountAt } from '../places.js';
import { writeTeammateScript } from './teammate-hook.js';

type Actions = NonNullable<SetupPlan['actions']>;

const mountsIn = (home: string): MountRecord[] =>
  new HostHome(home).mounts().filter((mount) => mount.layout === layout.name);

const folderOf = (mount: MountRecord): string | undefined =>
  mount.options.lead === undefined ? undefined : projectMountAt(mount).project.read()?.folder;

const mountsOf = ({ home, folder }: Project): MountRecord[] =>
  mountsIn(home).filter((mount) => folderOf(mount) === folder);

async function asHost(
  project: Project,
  team: string,
  work: (mounter: Mounter) => Promise<unknown>,
): Promise<void> {
  const home = new HostHome(project.home);
  const membership = home.memberships().find((one) => one.team === team);
  if (!membership) throw new PostriderError('not_found', `The home ${home.folder} is not in team ${team}`);
  const timeoutMs = readSettings(home.folder).client.timeout;
  const admin = new AdminClient({ token: tokenOf(membership), address: '', timeoutMs });
  try {
    await work({ home, membership, admin });
  } finally {
    admin.close();
  }
}

/** `earlier` is the client's whole folder, mounted by hand with the same agent. */
async function mountLead(project: Project, earlier: MountRecord | undefined): Promise<void> {
  const { team, agent, folder, sendsCode } = project;
  const { root, options } = locationOf(project);
  const request = { folder: root, layout, agents: [agent], options, keepsOptions: true };
  await createFolders(root, 0o700);
  await asHost(project, team, (mounter) =>
    mountFolder(mounter, { ...request, takeover: Boolean(earlier) }),
  ).catch((cause: unknown) => {
    if (!hasReason(cause, 'name_held')) throw cause;
    const text = `Somebody else in team ${team} is named "${agent}". Give this one another name, with --as`;
    throw new PostriderError('already_exists', text, { cause, reason: 'name_held', subject: agent });
  });
  const mount = projectMountAt({ root, options });
  await mount.project.write({ version: FORMAT_VERSION, folder, configFolder: configFolder(), sendsCode });
  await writeTeammateScript(project);
  if (earlier) await moveEntries(new TeamPaths(earlier).inboxOf(agent), mount.paths.deliveriesOf(LEAD));
}

/** `heir` is the project's mount under its new name, which gets the unread mail. */
async function unmountLead(
  project: Project,
  record: MountRecord,
  heir: TeamPaths | undefined,
): Promise<void> {
  const mount = projectMountAt(record);
  async function passOnMail(): Promise<void> {
    if (heir && record.team === project.team)
      await moveEntries(mount.paths.deliveriesOf(LEAD), heir.deliveriesOf(LEAD));
  }
  // Before, since a repeat finds only what is still mounted. After, since the relay has gone on delivering.
  await passOnMail();
  await asHost(project, record.team, (mounter) => unmountFolder(mounter, record));
  await passOnMail();
  // A window that is open still uses its links.
  if (!mount.runningLead()) removeLinks(mount, mount.lead.read());
}

export function mountPlan(project: Project): Pick<SetupPlan, 'actions' | 'movesName'> {
  const { home, team, agent } = project;
  const { root } = locationOf(project);
  const refusal = layout.agents?.whyNot?.(agent);
  if (refusal) throw new PostriderError('invalid', refusal);
  const earlier = mountsIn(home).find(
    (mount) => mount.root === rootOf(configFolder()) && mount.team === team && mount.agents.includes(agent),
  );
  const summary = earlier
    ? `move ${agent}, with its mail, from the mount ${earlier.root} to ${root}`
    : `mount ${agent} in ${root}`;
  // The new name first, so that a refusal leaves the project as it was.
  const actions = [
    { summary, run: () => mountLead(project, earlier) },
    ...unmountActions(project, new TeamPaths(locationOf(project))),
  ];
  return { actions, movesName: earlier !== undefined };
}

export function unmountActions(project: Project, heir?: TeamPaths): Actions {
  return mountsOf(project)
    .filter((mount) => mount.root !== heir?.root)
    .map((mount) => ({
      summary: `unmount ${mount.root}`,
      run: () => unmountLead(project, mount, heir),
    }));
}

export async function notesOnStarting({ home }: Project): Promise<string[]> {
  const isRelaying = await isLocked(new HostHome(home).relayLockFolder);
  return [
    ...(isRelaying
      ? []
      : ['No relay is running on this home, so no mail moves yet. Start one with: postrider up']),
    'Start plain "claude" here. A window that is open already must be started again.',
  ];
}

export function notesOnLeaving(project: Project): string[] {
  const mount = projectMountAt(locationOf(project));
  const path = mount.paths.deliveriesOf(LEAD);
  const count = new InboxReader(path).read().unread?.length ?? 0;
  const note = `${path} still holds ${counted(count, 'unread message')}. To get that mail, set the project up again.`;
  const restart = 'Start the open "claude" again: what it sends from now on reaches nobody.';
  return [...(count > 0 ? [note] : []), ...(mount.runningLead() ? [restart] : [])];
}
