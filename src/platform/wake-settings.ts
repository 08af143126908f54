import { z } from 'zod';

export const wakeSettingsSchema = z.strictObject({}).prefault({});
