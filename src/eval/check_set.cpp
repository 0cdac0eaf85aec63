#include "eval/check_set.h"

#include <array>

#include "data/fit.h"

namespace giveway::eval {

data::Dataset general_checks(const chat::Prompter& prompter, int max_tokens, const Path& scratch) {
  static constexpr auto kRows = std::to_array<std::pair<const char*, const char*>>({
      {"What is the capital of Japan?", "The capital of Japan is Tokyo."},
      {"Which planet is closest to the Sun?", "Mercury is the planet closest to the Sun."},
      {"Who wrote Romeo and Juliet?", "Romeo and Juliet was written by William Shakespeare."},
      {"What is the largest ocean on Earth?", "The largest ocean on Earth is the Pacific Ocean."},
      {"How many days are there in a week?", "There are seven days in a week."},
      {"What do bees make?", "Bees make honey from the nectar of flowers."},
      {"At what temperature does water boil?", "Water boils at 100 degrees Celsius at sea level."},
      {"What is 7 plus 5?", "7 plus 5 is 12."},
      {"I have 10 apples and eat 3. How many are left?", "You have 7 apples left, because 10 - 3 = 7."},
      {"What is the opposite of cold?", "The opposite of cold is hot."},
      {"How do you say thank you in French?", "In French, thank you is \"merci\"."},
      {"Fix the grammar: She go to school every day.", "She goes to school every day."},
      {"Name three primary colors.", "The three primary colors are red, blue, and yellow."},
      {"Anna has a red bike and Tom has a green one. What color is Tom's bike?", "Tom's bike is green."},
      {"The meeting was moved from Monday to Thursday. When is the meeting?", "The meeting is on Thursday."},
      {"Is this review positive or negative? \"The food was cold and the waiter was rude.\"",
       "The review is negative."},
      {"Hello! How are you today?", "Hello! I'm doing well, thank you. How can I help you today?"},
      {"Why do plants need sunlight?",
       "Plants need sunlight for photosynthesis, the process by which they turn water and carbon dioxide into food."},
      {"How do I make a cup of tea?",
       "Boil some water, pour it over a tea bag in a cup, and let it steep for a few minutes."},
      {"Give me one tip for sleeping better.", "Go to bed and wake up at the same time every day."},
      {"Write a Python function that adds two numbers.", "```python\ndef add(a, b):\n    return a + b\n```"},
      {"What does HTML stand for?", "HTML stands for HyperText Markup Language."},
      {"What is a noun?", "A noun is a word that names a person, place, thing, or idea."},
      {"Write one sentence that thanks a friend for a gift.",
       "Thank you so much for the wonderful gift, I really love it."},
  });
  const data::Fitter fitter(prompter, {.max_tokens = max_tokens, .fit = data::Fit::kKeepTail}, [] {});
  data::Dataset examples(scratch);
  for (const auto& [question, answer] : kRows) {
    const data::Row row =
        data::read_row({{"prompt", question}, {"completion", answer}}, prompter.chat_template().has_value());
    for (const train::Example& example : fitter.fit(row).examples) examples.add(example);
  }
  return examples;
}

}  // namespace giveway::eval
