// Where Claude Code keeps its files, and where a project's mount is.
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { environment } from '../../config/environment.js';
import { rootOf } from '../../host/mounting.js';
import { slugOf, TeamPaths } from '../../layouts/claude-teams/files/paths.js';
import { ProjectMount } from '../../layouts/claude-teams/project-mount.js';
import type { MountLocation } from '../../layouts/port/layout.js';
import type { Project } from '../port.js';

export const configFolder = (): string =>
  resolve(environment('CLAUDE_CONFIG_DIR') ?? join(homedir(), '.claude'));

/** The client's record of this user's projects, with the MCP servers that are private to each. */
export const userStateFile = (): string =>
  resolve(environment('CLAUDE_CONFIG_DIR') ?? homedir(), '.claude.json');

export const localSettingsFile = (folder: string): string => join(folder, '.claude', 'settings.local.json');

export const locationOf = ({ home, team, agent }: Project): MountLocation => ({
  root: join(rootOf(home), 'claude', team, agent),
  options: { nativeTeam: slugOf(team), lead: agent },
});

export const projectMountAt = (location: MountLocation): ProjectMount =>
  new ProjectMount(new TeamPaths(location));
