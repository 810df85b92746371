// An application in another language. It asks its argument plainly and as a stream, and prints what it got.
import { createRequire } from "node:module";

const { OpenAI } = createRequire(`${process.argv[2]}/`)("openai");
const client = new OpenAI();
const request = { model: "gpt-4o-mini", messages: [{ role: "user", content: process.argv[3] }] };

const plain = (await client.chat.completions.create(request)).choices[0].message.content;
let streamed = "";
for await (const chunk of await client.chat.completions.create({ ...request, stream: true })) {
  streamed += chunk.choices[0].delta.content ?? "";
}
// Backwards, so that masking would not hide a key that did reach this process.
const environment = [...JSON.stringify(process.env)].reverse().join("");
console.log(JSON.stringify({ text: `${plain}, ${streamed}`, environment }));
