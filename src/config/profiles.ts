// What this home's owner lets others start here. The hub learns only what `offerOf` gives.
import { join } from 'node:path';
import { z } from 'zod';
import { nameSchema } from '../core/team/names.js';
import { offerSchema, type ProfileOffer } from '../core/team/profiles.js';
import { FORMAT_VERSION } from '../core/validate.js';
import { JsonFile } from './json-file.js';

export const profileSchema = offerSchema
  .extend({
    team: nameSchema,
    /** A real path. */
    dir: z.string(),
    command: z.array(z.string()).min(1).optional(),
    /** The highest, in the client's own words. Unset for the client's default. */
    permissionMode: z.string().optional(),
  })
  .refine(({ client, command }) => !client !== !command, 'needs either "client" or "command"');
export type HostProfile = z.infer<typeof profileSchema>;

const fileSchema = z.object({ version: z.literal(FORMAT_VERSION), profiles: z.array(profileSchema) });
const fileIn = (home: string) => new JsonFile(join(home, 'profiles.json'), fileSchema);

export function profilesIn(home: string, team: string): HostProfile[] {
  return (
    fileIn(home)
      .read()
      ?.profiles.filter((profile) => profile.team === team) ?? []
  );
}

export async function updateProfiles(
  home: string,
  team: string,
  change: (profiles: HostProfile[]) => HostProfile[],
): Promise<void> {
  await fileIn(home).update((file) => {
    const all = file?.profiles ?? [];
    const isOfTeam = (profile: HostProfile): boolean => profile.team === team;
    return {
      version: FORMAT_VERSION,
      profiles: [...all.filter((one) => !isOfTeam(one)), ...change(all.filter(isOfTeam))],
    };
  });
}

export const offerOf = ({ name, client, max, allow, takesCode }: ProfileOffer): ProfileOffer => ({
  name,
  client,
  max,
  allow,
  takesCode,
});
