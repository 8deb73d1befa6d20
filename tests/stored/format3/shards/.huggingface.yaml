{
 "configs": [
  {
   "config_name": "default",
   "data_files": [
    {
     "split": "train",
     "path": [
      "data/train-*.arrow"
     ]
    },
    {
     "split": "validation",
     "path": [
      "data/validation-*.arrow"
     ]
    },
    {
     "split": "test",
     "path": [
      "data/test-00003-0fa68a1ef0b2fcd35aab7bfe540a6a05.arrow"
     ]
    },
    {
     "split": "unlabelled",
     "path": [
      "data/test-00004-0346316f679df169917c2e0b2dc53b23.arrow"
     ]
    }
   ]
  }
 ],
 "dataset_info": {
  "description": "{\"description\": {\"classes\": [\"background\", \"rear\", \"walk\"], \"fps\": 10.0, \"streams\": [[\"posture\", 9], [\"motion\", 17], [\"visibility\", 11], [\"place\", 4]], \"background_class\": 0, \"ignored_class\": null, \"multi_label\": false, \"extractor\": {\"kind\": \"pose\", \"source_fps\": 30.0, \"version\": 1, \"keypoints\": [\"nose\", \"neck\", \"hip\", \"tail\"], \"animals\": 1, \"landmarks\": [], \"tracked\": [], \"animals_given\": false, \"likelihoods\": true}, \"factors\": {}, \"credit\": \"\", \"precision\": \"float16\"}, \"recipe\": null, \"labels\": \"1f9654e0bbd0f5f055ec7ec19bbe68062e4d4218676f70564a16990870cd4823\"}"
 }
}