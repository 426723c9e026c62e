// Follows a recipe's lines, which give `provider` and `options`.
import { openai } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const inputSchema = z.object({ city: z.string() });
const tools = {
  weather: tool({ inputSchema, execute: ({ city }) => `Sunny in ${city}.` }),
  tide: tool({ inputSchema, execute: ({ city }) => `High water in ${city} at noon.` }),
  radar: tool({ inputSchema, execute: () => Promise.reject(new Error("the dish is frozen")) }),
  book: tool({ inputSchema, needsApproval: true, execute: ({ city }) => `Booked a trip to ${city}.` }),
};
for (const script of process.argv.slice(2)) {
  const prompt = `How is the weather? script:${script}`;
  const request = { ...options, model: openai.chat("gpt-4o"), prompt, tools, stopWhen: stepCountIs(3) };
  await (script === "answers" ? streamText(request).consumeStream() : generateText(request));
}
await provider.shutdown();
